"""PTX's `cvt`."""

from openreg._C.machine import Op, Rounding
from openreg._simulator.machine import bits, numbers
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value, lane_of
from openreg._simulator.ptx.arithmetic import clamp_as_asked, extend, rounding_of
from openreg._simulator.ptx.frame import Frame, dtype_of, is_float, is_unsigned
from openreg._simulator.ptx.syntax import Statement, bits_of

RULES = Rules()

_LARGEST = {"f16": 65504.0, "bf16": (2 - 2**-7) * 2.0**127, "tf32": (2 - 2**-10) * 2.0**127}


def _between_integers(
    code: Code, statement: Statement, value: Value, source: str, target: str
) -> Value:
    dtype, width = dtype_of(target), bits_of(target)
    if statement.has("sat"):
        lowest = 0 if is_unsigned(target) else -(2 ** (width - 1))
        highest = lowest + 2**width - 1
        value = extend(code, value, source)
        if is_unsigned(source):
            value = code.apply_unsigned(Op.Min, value, highest)
        else:
            value = code.apply(Op.Min, code.apply(Op.Max, value, lowest), min(highest, 2**63 - 1))
    elif width == 64:
        return extend(code, value, source)
    elif is_unsigned(source):
        value = numbers.unsigned(code, value)
    return numbers.narrow(code, numbers.convert(code, value, lane_of(dtype)), dtype)


def _between_floats(code: Code, statement: Statement, value: Value, target: str) -> Value:
    rounding = rounding_of(statement)
    if statement.has("rni", "rzi", "rmi", "rpi"):
        value, rounding = code.apply(numbers.TO_WHOLE[rounding], value), Rounding.Nearest
    value = clamp_as_asked(code, statement, value)
    if statement.has("satfinite") and (largest := _LARGEST.get(target)):
        value = bits.copy_sign(
            code, code.apply(Op.MinOrNan, code.apply(Op.Abs, value), largest), value
        )
    if target != "tf32":
        return numbers.to_float(code, value, dtype_of(target), rounding)
    if statement.has("rn"):
        return numbers.round_to_even_tf32(code, value)
    return numbers.round_to_tf32(code, value, 0x1000 if statement.has("rna") else 0)


def _convert(code: Code, statement: Statement, value: Value, source: str, target: str) -> Value:
    dtype, rounding = dtype_of(target), rounding_of(statement)
    if is_float(source) and is_float(target):
        return _between_floats(code, statement, value, target)
    if is_float(source):
        if rounding != Rounding.TowardZero:
            value = code.apply(numbers.TO_WHOLE[rounding], value)
        return numbers.float_to_integer(code, value, dtype, is_unsigned(target))
    if is_float(target):
        change = numbers.unsigned_to_float if is_unsigned(source) else numbers.to_float
        return clamp_as_asked(code, statement, change(code, value, dtype, rounding))
    return _between_integers(code, statement, value, source, target)


@RULES.of("cvt")
def _run(frame: Frame, statement: Statement) -> None:
    types = statement.types
    is_known = all(is_float(each) or each[1:].isdigit() for each in types)
    if not is_known or statement.has("pack", "rs"):
        raise frame.unsupported(statement)
    target, source = types
    # Of two operands, the first gives the upper element.
    operands = reversed(statement.operands[1:])
    values = [each for operand in operands for each in frame.get_elements(operand, source)]
    elements = source.removesuffix("x2"), target.removesuffix("x2")
    results = [_convert(frame.code, statement, each, *elements) for each in values]
    frame.put_elements(statement.operands[0], results, target)
