"""PTX's comparisons, selections and instructions on bits."""

from openreg._C.machine import Op
from openreg._simulator.machine import bits, numbers
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import narrow
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value
from openreg._simulator.ptx.frame import Frame, dtype_of, is_float, is_unsigned
from openreg._simulator.ptx.syntax import Operand, Statement, bits_of, width_of

RULES = Rules()

_LOGIC = {"and": Op.And, "or": Op.Or, "xor": Op.Xor}
_UNSIGNED_NAMES = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_OPPOSITES = {
    "equ": "ne",
    "neu": "eq",
    "ltu": "ge",
    "leu": "gt",
    "gtu": "le",
    "geu": "lt",
    "num": "nan",
}


def _compare(code: Code, name: str, type: str, a: Value, b: Value) -> Value:
    name = _UNSIGNED_NAMES.get(name, name)
    if name in _OPPOSITES:
        return code.invert(_compare(code, _OPPOSITES[name], type, a, b))
    if name == "nan":
        return code.apply(Op.Or, bits.is_nan(code, a), bits.is_nan(code, b))
    if name == "ne" and is_float(type):
        return code.apply(Op.Or, code.test(Op.Less, a, b), code.test(Op.Less, b, a))
    if name in ("eq", "ne"):
        return code.test(Op.Equal if name == "eq" else Op.NotEqual, a, b)
    if name in ("gt", "ge"):
        a, b = b, a
    return code.test(Op.Less if name.endswith("t") else Op.LessOrEqual, a, b, is_unsigned(type))


def _compare_elements(frame: Frame, statement: Statement) -> list[Value]:
    type = statement.types[-1]
    a, b = (frame.get_elements(each, type) for each in statement.operands[1:3])
    name = statement.modifiers[0]
    return [_compare(frame.code, name, type, *pair) for pair in zip(a, b, strict=True)]


def _combined(frame: Frame, statement: Statement, outcome: Value) -> Value:
    """With the predicate that may be a comparison's last operand."""
    if op := _LOGIC.get(statement.modifiers[1]):
        return frame.code.apply(op, outcome, frame.get(statement.operands[3], "pred"))
    return outcome


@RULES.of("setp")
def _set_predicate(frame: Frame, statement: Statement) -> None:
    outcomes, first = _compare_elements(frame, statement), statement.operands[0]
    targets: list[Operand] = first if isinstance(first, list) else [first]
    if len(targets) > len(outcomes):
        outcomes.append(frame.code.invert(outcomes[0]))
    results = [_combined(frame, statement, each) for each in outcomes]
    for target, result in zip(targets, results, strict=True):
        frame.put(target, result, "pred")


@RULES.of("set")
def _set(frame: Frame, statement: Statement) -> None:
    type = statement.types[0]
    if statement.types[-1].endswith("x2") and not is_float(type):
        type = "b16x2"
    truth = frame.code.constant(1 if is_float(type) else -1, dtype_of(type))
    outcomes = (_combined(frame, statement, each) for each in _compare_elements(frame, statement))
    results = [frame.code.select(each, truth, 0) for each in outcomes]
    frame.put_elements(statement.operands[0], results, type)


@RULES.of("testp")
def _test_class(frame: Frame, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    size = code.apply(Op.Abs, frame.get(statement.operands[1], type))
    is_finite = code.test(Op.Less, size, float("inf"))
    is_tiny = code.test(Op.Less, size, 2.0**-126 if type == "f32" else 2.0**-1022)
    is_subnormal = code.both(is_tiny, code.test(Op.NotEqual, size, 0))
    classes = {
        "finite": is_finite,
        "infinite": code.test(Op.Equal, size, float("inf")),
        "number": code.test(Op.Equal, size, size),
        "notanumber": bits.is_nan(code, size),
        "normal": code.both(is_finite, code.invert(is_subnormal)),
        "subnormal": is_subnormal,
    }
    frame.put(statement.operands[0], classes[statement.modifiers[0]], "pred")


@RULES.of("selp", "slct")
def _select(frame: Frame, statement: Statement) -> None:
    type = statement.types[0]
    target, yes, no, decider = statement.operands
    if statement.opcode == "selp":
        condition = frame.get(decider, "pred")
    else:
        condition = frame.code.test(Op.LessOrEqual, 0, frame.get(decider, statement.types[1]))
    frame.put(target, frame.code.select(condition, frame.get(yes, type), frame.get(no, type)), type)


@RULES.of("mov")
def _move(frame: Frame, statement: Statement) -> None:
    type = statement.types[0]
    if type not in ("pred", "f32", "f64"):
        type = f"b{width_of(type)}"
    if width_of(type) > 64 or statement.has("v2", "v4"):
        raise frame.unsupported(statement)
    frame.put(statement.operands[0], frame.get(statement.operands[1], type), type)


@RULES.of(*_LOGIC, "not", "cnot", "brev")
def _bitwise(frame: Frame, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    values = [frame.get(each, type) for each in statement.operands[1:]]
    match statement.opcode:
        case "not":
            result = code.invert(*values)
        case "cnot":
            result = code.select(
                code.test(Op.Equal, values[0], 0), code.constant(1, dtype_of(type)), 0
            )
        case "brev":
            result = bits.reverse(code, *values)
        case opcode:
            result = code.apply(_LOGIC[opcode], *values)
    frame.put(statement.operands[0], result, type)


@RULES.of("lop3")
def _look_up(frame: Frame, statement: Statement) -> None:
    """Bit `4a + 2b + c` of the table is the result for those three bits."""
    code = frame.code
    target, *sources, table = statement.operands
    if not isinstance(table, int):
        raise frame.unsupported(statement)
    rows = [code.constant(-(table >> row & 1), "i32") for row in range(8)]
    for source in reversed(sources):
        chooser = frame.get(source, "b32")
        rows = [
            code.apply(Op.Xor, zero, code.apply(Op.And, chooser, code.apply(Op.Xor, zero, one)))
            for zero, one in zip(rows[::2], rows[1::2], strict=True)
        ]
    frame.put(target, rows[0], "b32")


def _count(frame: Frame, operand: Operand, like: Value) -> Value:
    """A count of bits always has 32 of its own."""
    count = frame.get(operand, "u32")
    return numbers.widened(frame.code, count) if like.lane == "i64" else count


@RULES.of("shl", "shr")
def _shift(frame: Frame, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    value = frame.get(statement.operands[1], type)
    count = _count(frame, statement.operands[2], value)
    if statement.opcode == "shl":
        result = code.apply(Op.ShiftLeft, value, count)
    elif is_unsigned(type):
        result = code.apply_unsigned(Op.ShiftRight, numbers.unsigned(code, value), count)
    else:
        result = code.apply(Op.ShiftRight, value, count)
    frame.put(statement.operands[0], narrow(code, result, value.dtype), type)


@RULES.of("shf")
def _funnel_shift(frame: Frame, statement: Statement) -> None:
    code = frame.code
    low, high, count = (frame.get(each, "b32") for each in statement.operands[1:])
    if statement.has("wrap"):
        count = code.apply(Op.And, count, 31)
    else:
        count = code.apply_unsigned(Op.Min, count, 32)
    if statement.has("l"):
        count = code.apply(Op.Sub, 32, count)
    upper = code.apply(Op.ShiftLeft, high, code.apply(Op.Sub, 32, count))
    result = code.apply(Op.Or, code.apply_unsigned(Op.ShiftRight, low, count), upper)
    frame.put(statement.operands[0], result, "b32")


@RULES.of("popc", "clz", "bfind")
def _count_bits(frame: Frame, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    value, width = frame.get(statement.operands[1], type), bits_of(type)
    if statement.opcode == "bfind" and not is_unsigned(type):
        value = code.apply(Op.Xor, value, code.apply(Op.ShiftRight, value, width - 1))
    op = Op.CountOnes if statement.opcode == "popc" else Op.LeadingZeros
    count = code.map(op, value.type, "i32", value)
    if statement.has("shiftamt"):
        count = code.select(code.test(Op.Equal, count, width), -1, count)
    elif statement.opcode == "bfind":
        count = code.apply(Op.Sub, width - 1, count)
    frame.put(statement.operands[0], count, "b32")


def _ones(code: Code, count: Value) -> Value:
    return code.invert(code.apply(Op.ShiftLeft, -1, count))


@RULES.of("bfe")
def _extract_field(frame: Frame, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    value = frame.get(statement.operands[1], type)
    start, length = (
        code.apply(Op.And, _count(frame, each, value), 255) for each in statement.operands[2:]
    )
    if is_unsigned(type):
        result = code.apply(
            Op.And, code.apply_unsigned(Op.ShiftRight, value, start), _ones(code, length)
        )
    else:
        spare = code.apply(Op.Max, code.apply(Op.Sub, bits_of(type), length), 0)
        raised = code.apply(Op.ShiftLeft, code.apply(Op.ShiftRight, value, start), spare)
        result = code.apply(Op.ShiftRight, raised, spare)
    frame.put(statement.operands[0], result, type)


@RULES.of("bfi")
def _insert_field(frame: Frame, statement: Statement) -> None:
    code, type = frame.code, statement.types[0]
    field, value = (frame.get(each, type) for each in statement.operands[1:3])
    start, length = (
        code.apply(Op.And, _count(frame, each, value), 255) for each in statement.operands[3:]
    )
    mask = code.apply(Op.ShiftLeft, _ones(code, length), start)
    changes = code.apply(
        Op.And, code.apply(Op.Xor, code.apply(Op.ShiftLeft, field, start), value), mask
    )
    frame.put(statement.operands[0], code.apply(Op.Xor, value, changes), type)


@RULES.of("bmsk", "szext")
def _mask(frame: Frame, statement: Statement) -> None:
    code = frame.code
    first, length = (frame.get(each, "b32") for each in statement.operands[1:])
    if statement.has("wrap"):
        length = code.apply(Op.And, length, 31)
    if statement.opcode == "bmsk":
        start = code.apply(Op.And, first, 31) if statement.has("wrap") else first
        result = code.apply(Op.ShiftLeft, _ones(code, length), start)
    elif statement.has("u32"):
        result = code.apply(Op.And, first, _ones(code, length))
    else:
        spare = code.apply(Op.Sub, 32, code.apply_unsigned(Op.Min, length, 32))
        result = code.apply(Op.ShiftRight, code.apply(Op.ShiftLeft, first, spare), spare)
    frame.put(statement.operands[0], result, "b32")


@RULES.of("prmt")
def _permute_bytes(frame: Frame, statement: Statement) -> None:
    if statement.modifiers != ("b32",):
        raise frame.unsupported(statement)
    values = (frame.get(each, "b32") for each in statement.operands[1:])
    frame.put(statement.operands[0], bits.permute_bytes(frame.code, *values), "b32")
