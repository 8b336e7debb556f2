"""PTX's arithmetic. Subnormal numbers are kept, whatever `.ftz` says, and `.approx` is exact."""

from openreg._C.machine import Op, Rounding
from openreg._simulator.machine import bits, numbers
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert, narrow
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value
from openreg._simulator.ptx.frame import Frame, dtype_of, is_float, is_unsigned
from openreg._simulator.ptx.syntax import CARRY, Statement, bits_of

RULES = Rules()

# fmt: off
_FLOAT_OPERATIONS = {
    "add": Op.Add, "sub": Op.Sub, "mul": Op.Mul, "div": Op.Div, "fma": Op.Fma, "mad": Op.Fma,
    "neg": Op.Negate, "abs": Op.Abs, "sqrt": Op.Sqrt, "sin": Op.Sin, "cos": Op.Cos,
    "lg2": Op.Log2, "ex2": Op.Exp2, "tanh": Op.Tanh,
}
# fmt: on


def rounding_of(statement: Statement) -> Rounding:
    """Also for those to a whole number, such as `.rzi`."""
    names = (each.removesuffix("i") for each in statement.modifiers)
    return next(
        (numbers.ROUNDINGS[each] for each in names if each in numbers.ROUNDINGS), Rounding.Nearest
    )


def clamp_as_asked(code: Code, statement: Statement, value: Value) -> Value:
    """A float, by `.sat` or `.relu`."""
    if statement.has("sat"):
        return code.apply(Op.Min, code.apply(Op.Max, value, 0), 1)
    return code.apply(Op.MaxOrNan, value, 0) if statement.has("relu") else value


def _extreme(code: Code, statement: Statement, *values: Value) -> Value:
    if statement.opcode == "min":
        op = Op.MinOrNan if statement.has("NaN") else Op.Min
    else:
        op = Op.MaxOrNan if statement.has("NaN") else Op.Max
    result, *rest = (code.apply(Op.Abs, each) if statement.has("abs") else each for each in values)
    for each in rest:
        result = code.apply(op, result, each)
    if statement.has("xorsign"):
        signs = code.apply(Op.Xor, *(each.typed(each.bits) for each in values))
        return bits.copy_sign(code, result, signs.typed(result.dtype))
    return result


def _compute_float(code: Code, statement: Statement, *values: Value) -> Value:
    rounding = rounding_of(statement)
    match statement.opcode:
        case "min" | "max":
            return _extreme(code, statement, *values)
        case "rcp":
            return code.apply(Op.Div, 1, *values, rounding=rounding)
        case "rsqrt":
            return code.apply(Op.Div, 1, code.apply(Op.Sqrt, *values))
        case "copysign":
            return bits.copy_sign(code, values[1], values[0])
    return code.apply(_FLOAT_OPERATIONS[statement.opcode], *values, rounding=rounding)


def _run_float(frame: Frame, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    target, *sources = statement.operands
    results = [
        narrow(
            code,
            clamp_as_asked(code, statement, _compute_float(code, statement, *each)),
            dtype_of(type),
        )
        for each in zip(*(frame.get_elements(each, type) for each in sources), strict=True)
    ]
    frame.put_elements(target, results, type)


def extend(code: Code, value: Value, type: str) -> Value:
    """To 64 bits, as the type's signedness asks."""
    return numbers.widened(code, value) if is_unsigned(type) else convert(code, value, "i64")


def _multiply(code: Code, statement: Statement, type: str, a: Value, b: Value) -> Value:
    width = bits_of(type)
    if statement.opcode in ("mul24", "mad24"):
        a, b = (extend(code, bits.low_24(code, each, is_unsigned(type)), type) for each in (a, b))
        product = code.apply(Op.Mul, a, b)
        return convert(
            code, code.apply(Op.ShiftRight, product, 16 if statement.has("hi") else 0), "i32"
        )
    if not statement.has("hi", "wide"):
        return code.apply(Op.Mul, a, b)
    if width == 16:
        if is_unsigned(type):
            a, b = numbers.unsigned(code, a), numbers.unsigned(code, b)
        product = code.apply(Op.Mul, a, b).typed("i32")
        return product if statement.has("wide") else code.apply(Op.ShiftRight, product, 16)
    if statement.has("hi"):
        return bits.multiply_high(code, a, b, is_unsigned(type))
    return code.apply(Op.Mul, extend(code, a, type), extend(code, b, type))


def _add(frame: Frame, statement: Statement, op: Op, a: Value, b: Value) -> Value:
    """With the carry that it takes or leaves, which for a difference is a borrow."""
    code = frame.code
    if statement.has("sat"):
        wide = code.apply(op, convert(code, a, "i64"), convert(code, b, "i64"))
        return convert(
            code, code.apply(Op.Min, code.apply(Op.Max, wide, -(2**31)), 2**31 - 1), "i32"
        )
    terms = [b]
    if statement.opcode in ("addc", "subc", "madc"):
        terms.append(code.select(frame.read(CARRY), code.constant(1, a.dtype), 0))
    carry = code.constant(0, "i1")
    for term in terms:
        total = code.apply(op, a, term)
        if statement.has("cc"):
            lesser, greater = (total, a) if op == Op.Add else (a, total)
            carry = code.apply(Op.Or, carry, code.test(Op.Less, lesser, greater, is_unsigned=True))
        a = total
    if statement.has("cc"):
        frame.write(CARRY, carry)
    return a


def _ordered(code: Code, op: Op, type: str, *values: Value) -> Value:
    if is_unsigned(type):
        return code.apply_unsigned(op, *(numbers.unsigned(code, each) for each in values))
    return code.apply(op, *values)


def _compute_integer(frame: Frame, statement: Statement, type: str, *values: Value) -> Value:
    code, opcode = frame.code, statement.opcode
    match opcode:
        case "add" | "addc":
            return _add(frame, statement, Op.Add, *values)
        case "sub" | "subc":
            return _add(frame, statement, Op.Sub, *values)
        case "mul" | "mul24":
            return _multiply(code, statement, type, *values)
        case "mad" | "mad24" | "madc":
            product = _multiply(code, statement, type, values[0], values[1])
            return _add(frame, statement, Op.Add, product, values[2])
        case "neg":
            return code.apply(Op.Sub, 0, *values)
        case "abs":
            return bits.absolute(code, *values)
        case "sad":
            high, low = (_ordered(code, op, type, *values[:2]) for op in (Op.Max, Op.Min))
            return code.apply(Op.Add, code.apply(Op.Sub, high, low), values[2])
    result = _ordered(code, Op[opcode.capitalize()], type, *values)
    return code.apply(Op.Max, result, 0) if statement.has("relu") else result


@RULES.of(*_FLOAT_OPERATIONS, "min", "max", "rcp", "rsqrt", "copysign")
@RULES.of("addc", "subc", "madc", "mul24", "mad24", "rem", "sad")
def _run(frame: Frame, statement: Statement) -> None:
    type = statement.types[0]
    if is_float(type):
        _run_float(frame, statement)
        return
    result_type = f"{type[0]}{2 * bits_of(type)}" if statement.has("wide") else type
    target, *sources = statement.operands
    operands = map(frame.get_elements, sources, (type, type, result_type))
    results = [
        narrow(frame.code, _compute_integer(frame, statement, type, *each), dtype_of(result_type))
        for each in zip(*operands, strict=True)
    ]
    frame.put_elements(target, results, result_type)


@RULES.of("dp4a", "dp2a")
def _dot_product(frame: Frame, statement: Statement) -> None:
    code = frame.code
    target, a, b, total = statement.operands
    count = 4 if statement.opcode == "dp4a" else 2

    def part(value: Value, type: str, position: int, width: int) -> Value:
        shifted = code.apply(Op.ShiftRight, value, position * width).typed(f"i{width}")
        if is_unsigned(type):
            return numbers.unsigned(code, shifted).typed("i32")
        return narrow(code, shifted, shifted.dtype).typed("i32")

    result = frame.get(total, "b32")
    for i in range(count):
        left = part(frame.get(a, "b32"), statement.types[0], i, 32 // count)
        right = part(
            frame.get(b, "b32"), statement.types[1], i + (2 if statement.has("hi") else 0), 8
        )
        result = code.apply(Op.Add, result, code.apply(Op.Mul, left, right))
    frame.put(target, result, "b32")
