"""Loads, stores, atomics, and a kernel's other effects."""

from openreg._C.machine import Op, Style, Type
from openreg._simulator.machine import accesses
from openreg._simulator.machine.code import Code, Draft, Label
from openreg._simulator.machine.numbers import convert, widened
from openreg._simulator.machine.program import Format, Message
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value, is_pointer, size_of
from openreg._simulator.triton.ttir import Operation

RULES = Rules()

# fmt: off
UPDATES = {
    "add": Op.Add, "fadd": Op.Add, "and": Op.And, "or": Op.Or, "xor": Op.Xor,
    "max": Op.Max, "umax": Op.Max, "min": Op.Min, "umin": Op.Min,
}
# fmt: on


@RULES.of("tt.addptr")
def _advance(code: Code, op: Operation, pointer: Value, offset: Value) -> Value:
    return accesses.advance(code, pointer, offset)


@RULES.of("tt.load", "tt.atomic_load")
def _load(
    code: Code, op: Operation, pointer: Value, mask: Value | None = None, other: Value | None = None
) -> Value:
    """A volatile load is how older kernels poll a flag."""
    if op.name == "tt.load" and op.attribute("isVolatile") != "true":
        return accesses.load(code, pointer, mask, other)
    value = accesses.poll(code, pointer, mask)
    return code.select(mask, value, other) if mask and other else value


@RULES.of("tt.store")
def _store(code: Code, op: Operation, *operands: Value) -> None:
    accesses.store(code, *operands)


@RULES.of("tt.atomic_store")
def _store_atomically(
    code: Code, op: Operation, pointer: Value, value: Value, mask: Value | None = None
) -> None:
    accesses.exchange(code, pointer, value, mask)


@RULES.of("tt.atomic_rmw")
def _update(
    code: Code, op: Operation, pointer: Value, value: Value, mask: Value | None = None
) -> Value:
    if op.keyword == "exch":
        return accesses.exchange(code, pointer, value, mask)
    is_unsigned = op.keyword in ("umax", "umin")
    return accesses.update(code, UPDATES[op.keyword], pointer, value, mask, is_unsigned)


@RULES.of("tt.atomic_cas")
def _compare_and_swap(code: Code, op: Operation, *operands: Value) -> Value:
    return accesses.compare_and_swap(code, *operands)


@RULES.of("tt.atomic_poll")
def _poll(code: Code, op: Operation, pointer: Value, expected: Value, *timeout: Value) -> Value:
    if timeout or pointer.shape:
        raise code.unsupported("a poll of a block or with a timeout")
    top = code.place(Label())
    matches = code.test(Op.Equal, accesses.poll(code, pointer), expected)
    code.jump_if_none(matches, top)
    return matches


@RULES.of("tt.assert")
def _assert(code: Code, op: Operation, condition: Value) -> None:
    code.emit(Draft(Op.Assert, operands=[condition], attributes=Message(op.string())))


def _printable(
    code: Code, value: Value, is_signed: bool, is_hexadecimal: bool
) -> tuple[Style, Value]:
    if is_hexadecimal or is_pointer(value.dtype):
        bits = accesses.stored_bits(code, value).typed(f"i{8 * size_of(value.dtype)}")
        return Style.Hexadecimal, widened(code, bits)
    if value.lane.startswith("f"):
        return Style.Float, convert(code, value, "f64")
    if is_signed:
        return Style.Signed, convert(code, value, "i64")
    return Style.Unsigned, widened(code, value)


@RULES.of("tt.print")
def _print(code: Code, op: Operation, *values: Value) -> None:
    def emit(shown: Value, format: Format) -> None:
        code.emit(Draft(Op.Print, Type.I64, operands=[code.whole(shown)], attributes=format))

    if not values:
        emit(code.constant(0, "i64"), Format(op.string(), Style.Nothing, 0, ()))
    for i, (value, is_signed) in enumerate(zip(values, op.integers("isSigned"), strict=True)):
        style, shown = _printable(code, value, bool(is_signed), op.attribute("hex") == "true")
        prefix = op.string() + (f"(operand {i}) " if len(values) > 1 else "")
        emit(shown, Format(prefix, style, 2 * size_of(value.dtype), value.shape))
