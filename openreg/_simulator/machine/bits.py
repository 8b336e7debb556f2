"""Integer functions that both PTX and libdevice have, and the machine does not."""

from openreg._C.machine import Op
from openreg._simulator.machine.code import Code, Source
from openreg._simulator.machine.numbers import convert, widened
from openreg._simulator.machine.values import Value


def field(code: Code, value: Value, position: Source, count: int) -> Value:
    """`count` bits from `position` up, with zeros above them."""
    return code.apply(Op.And, code.apply_unsigned(Op.ShiftRight, value, position), 2**count - 1)


def join(code: Code, parts: list[Value], count: int) -> Value:
    """The low `count` bits of each, the first lowest. The result has 32 bits, or 64 if it must."""
    joined = None
    for position, part in enumerate(parts):
        piece = part.typed("i32")
        if count < 32:
            piece = code.apply(Op.And, piece, 2**count - 1)
        if count * len(parts) > 32:
            piece = widened(code, piece)
        if joined is not None:
            piece = code.apply(Op.Or, joined, code.apply(Op.ShiftLeft, piece, position * count))
        joined = piece
    assert joined is not None
    return joined


def reverse(code: Code, value: Value) -> Value:
    width = 8 * value.register.width
    step = 1
    while step < width:
        mask = (2**width - 1) // (2**step + 1)
        high = code.apply(Op.And, code.apply_unsigned(Op.ShiftRight, value, step), mask)
        low = code.apply(Op.ShiftLeft, code.apply(Op.And, value, mask), step)
        value = code.apply(Op.Or, high, low)
        step *= 2
    return value


def permute_bytes(code: Code, low: Value, high: Value, selectors: Value) -> Value:
    """Each nibble chooses one of eight bytes. Its top bit asks for that byte's sign instead."""
    pool = join(code, [low, high], 32)
    chosen = []
    for position in range(0, 16, 4):
        shift = widened(code, code.apply(Op.Mul, field(code, selectors, position, 3), 8))
        byte = convert(code, field(code, pool, shift, 8), "i32")
        sign = code.apply(Op.Sub, 0, field(code, byte, 7, 1))
        wants_sign = code.test(Op.NotEqual, field(code, selectors, position + 3, 1), 0)
        chosen.append(code.select(wants_sign, sign, byte))
    return join(code, chosen, 8)


def multiply_high(code: Code, a: Value, b: Value, is_unsigned: bool) -> Value:
    product = code.apply_unsigned(Op.MulHigh, a, b)
    if not is_unsigned:  # A negative factor has counted the other one 2^bits times too often.
        for first, second in ((a, b), (b, a)):
            sign = code.apply(Op.ShiftRight, first, 8 * a.register.width - 1)
            product = code.apply(Op.Sub, product, code.apply(Op.And, sign, second))
    return product


def absolute(code: Code, value: Value) -> Value:
    return code.apply(Op.Max, value, code.apply(Op.Sub, 0, value))


def is_nan(code: Code, value: Value) -> Value:
    return code.test(Op.NotEqual, value, value)


def copy_sign(code: Code, magnitude: Value, sign: Value) -> Value:
    top = 1 << (8 * sign.register.width - 1)
    rest = code.apply(Op.Abs, magnitude).typed(sign.bits)
    return code.apply(Op.Or, rest, code.apply(Op.And, sign.typed(sign.bits), top)).typed(sign.dtype)


def low_24(code: Code, value: Value, is_unsigned: bool) -> Value:
    """The low 24 bits, as a number."""
    spare = 8 * value.register.width - 24
    shift = code.apply_unsigned if is_unsigned else code.apply
    return shift(Op.ShiftRight, code.apply(Op.ShiftLeft, value, spare), spare)
