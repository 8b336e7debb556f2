"""Constants, conversions, and what is computed lane by lane."""

from openreg._C.machine import Op, Rounding
from openreg._simulator.machine import bits, numbers
from openreg._simulator.machine.accesses import stored_bits
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert, from_bits, narrow, unsigned
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value, is_pointer, lane_of
from openreg._simulator.triton.lowering.context import Context
from openreg._simulator.triton.ttir import Bits, Operation

RULES = Rules()

# fmt: off
_ROUNDED = {
    "arith.addi": Op.Add, "arith.subi": Op.Sub, "arith.muli": Op.Mul, "arith.shli": Op.ShiftLeft,
    "arith.divsi": Op.Div, "arith.remsi": Op.Rem, "arith.shrsi": Op.ShiftRight,
    "arith.divf": Op.Div, "tt.precise_divf": Op.Div, "tt.approx_divf": Op.Div, "math.fma": Op.Fma,
    "math.sqrt": Op.Sqrt, "tt.precise_sqrt": Op.Sqrt,
}
# Their results need no rounding or wrapping.
EXACT = {
    "arith.andi": Op.And, "arith.ori": Op.Or, "arith.xori": Op.Xor,
    "arith.minsi": Op.Min, "arith.maxsi": Op.Max, "arith.minnumf": Op.Min, "arith.maxnumf": Op.Max,
    "arith.minimumf": Op.MinOrNan, "arith.maximumf": Op.MaxOrNan,
    "arith.negf": Op.Negate, "math.absf": Op.Abs, "math.floor": Op.Floor, "math.ceil": Op.Ceil,
}
_UNSIGNED = {
    "arith.divui": Op.Div, "arith.remui": Op.Rem, "arith.shrui": Op.ShiftRight,
    "arith.minui": Op.Min, "arith.maxui": Op.Max, "tt.mulhiui": Op.MulHigh,
}
_MATHEMATICAL = {
    "math.exp": Op.Exp, "math.exp2": Op.Exp2, "math.log": Op.Log, "math.log2": Op.Log2,
    "math.sin": Op.Sin, "math.cos": Op.Cos, "math.tanh": Op.Tanh, "math.erf": Op.Erf,
    "arith.remf": Op.Fmod,
}
# fmt: on
_COMPARISONS = {"eq": Op.Equal, "ne": Op.NotEqual, "lt": Op.Less, "le": Op.LessOrEqual}


def _literal(code: Code, number: float, dtype: str) -> Value:
    if isinstance(number, Bits):
        return from_bits(code, code.constant_bits(number, lane_of(dtype)), dtype)
    return narrow(code, code.constant(number, dtype), dtype)


@RULES.of("arith.constant")
def _constant(code: Code, op: Operation) -> Value:
    type = op.types[0]
    lanes = [_literal(code, each, type.dtype).viewed((1,)) for each in op.numbers]
    return (lanes[0] if len(lanes) == 1 else code.stack(*lanes)).viewed(type.shape)


@RULES.of("ub.poison")
def _poison(code: Code, op: Operation) -> Value:
    return code.constant(0, op.types[0].dtype, op.types[0].shape)


@RULES.of(*_ROUNDED)
def _rounded(code: Code, op: Operation, *operands: Value) -> Value:
    return narrow(code, code.apply(_ROUNDED[op.name], *operands), operands[0].dtype)


@RULES.of(*EXACT)
def _exact(code: Code, op: Operation, *operands: Value) -> Value:
    return code.apply(EXACT[op.name], *operands)


@RULES.of(*_UNSIGNED)
def _unsigned(code: Code, op: Operation, *operands: Value) -> Value:
    result = code.apply_unsigned(_UNSIGNED[op.name], *(unsigned(code, each) for each in operands))
    return narrow(code, result, result.dtype)


@RULES.of("arith.mulf")
def _multiply(context: Context, op: Operation, a: Value, b: Value) -> Value:
    product = narrow(context, context.apply(Op.Mul, a, b), a.dtype)
    if context.numerics.fuses_products and product.register.constant is None:
        context.factors[product] = a, b
    return product


@RULES.of("arith.addf", "arith.subf")
def _add(context: Context, op: Operation, a: Value, b: Value) -> Value:
    def with_sign(term: Value) -> Value:
        return term if op.name == "arith.addf" else context.apply(Op.Negate, term)

    if a in context.factors:
        total = context.apply(Op.Fma, *context.factors[a], with_sign(b))
    elif b in context.factors:
        left, right = context.factors[b]
        total = context.apply(Op.Fma, left, with_sign(right), a)
    else:
        total = context.apply(Op.Add if op.name == "arith.addf" else Op.Sub, a, b)
    return narrow(context, total, a.dtype)


@RULES.of(*_MATHEMATICAL)
def _mathematical(code: Code, op: Operation, *operands: Value) -> Value:
    return numbers.mathematical(code, _MATHEMATICAL[op.name], operands[0].dtype, *operands)


@RULES.of("math.rsqrt")
def _rsqrt(code: Code, op: Operation, value: Value) -> Value:
    return narrow(code, code.apply(Op.Div, 1, code.apply(Op.Sqrt, value)), value.dtype)


@RULES.of("math.absi")
def _absolute(code: Code, op: Operation, value: Value) -> Value:
    return narrow(code, bits.absolute(code, value), value.dtype)


@RULES.of("tt.clampf")
def _clamp(code: Code, op: Operation, value: Value, low: Value, high: Value) -> Value:
    if op.attribute("propagateNan") == "all":
        return code.apply(Op.MinOrNan, code.apply(Op.MaxOrNan, value, low), high)
    return code.apply(Op.Min, code.apply(Op.Max, value, low), high)


@RULES.of("arith.select")
def _select(code: Code, op: Operation, *operands: Value) -> Value:
    return code.select(*operands)


@RULES.of("arith.cmpi", "arith.cmpf")
def _compare(code: Code, op: Operation, a: Value, b: Value) -> Value:
    name = op.keyword
    if name in ("uno", "ord"):
        is_unordered = code.apply(Op.Or, bits.is_nan(code, a), bits.is_nan(code, b))
        return is_unordered if name == "uno" else code.invert(is_unordered)
    if name[1] == "g":
        name, a, b = name.replace("g", "l"), b, a
    if op.name == "arith.cmpf" and name not in ("oeq", "une", "olt", "ole"):
        raise code.unsupported(f"the comparison {name}")
    return code.test(_COMPARISONS[name[-2:]], a, b, is_unsigned=name in ("ult", "ule"))


@RULES.of("arith.extsi", "arith.extf")
def _extend(code: Code, op: Operation, value: Value) -> Value:
    dtype = op.types[0].dtype
    return convert(code, value, lane_of(dtype)).typed(dtype)


@RULES.of("arith.extui")
def _extend_unsigned(code: Code, op: Operation, value: Value) -> Value:
    dtype = op.types[0].dtype
    return (numbers.widened if dtype == "i64" else unsigned)(code, value).typed(dtype)


@RULES.of("arith.trunci")
def _truncate(code: Code, op: Operation, value: Value) -> Value:
    return narrow(code, convert(code, value, "i32"), op.types[0].dtype)


def _emulate_float8(code: Code, value: Value) -> Value:
    """Triton truncates to float16, adds half a step to its bits, and keeps the upper byte."""
    if value.dtype != "f16":
        value = numbers.to_float(code, value, "f16", Rounding.TowardZero)
    raised = code.apply(Op.Add, numbers.to_bits(code, value), 0x80)
    rounded = from_bits(code, code.apply(Op.ShiftRight, raised, 8), "f8E5M2")
    return code.select(bits.is_nan(code, value), narrow(code, value, "f8E5M2"), rounded)


@RULES.of("arith.sitofp", "arith.truncf", "tt.fp_to_fp")
def _to_float(context: Context, op: Operation, value: Value) -> Value:
    dtype = op.types[0].dtype
    if op.attribute("rounding") == "rtz":
        return numbers.to_float(context, value, dtype, Rounding.TowardZero)
    if context.numerics.emulates_float8 and dtype == "f8E5M2" and value.dtype in ("f16", "f32"):
        return _emulate_float8(context, value)
    return numbers.to_float(context, value, dtype)


@RULES.of("arith.uitofp")
def _unsigned_to_float(code: Code, op: Operation, value: Value) -> Value:
    return numbers.unsigned_to_float(code, value, op.types[0].dtype)


@RULES.of("arith.fptosi", "arith.fptoui")
def _to_integer(code: Code, op: Operation, value: Value) -> Value:
    """PTX has no registers of 8 bits, so such a result saturates at 16, and is then cut."""
    dtype = op.types[0].dtype
    wide = "i16" if dtype in ("i1", "i8") else dtype
    return narrow(
        code, numbers.float_to_integer(code, value, wide, op.name == "arith.fptoui"), dtype
    )


@RULES.of("arith.bitcast", "tt.bitcast", "tt.ptr_to_int", "tt.int_to_ptr")
def _reinterpret(code: Code, op: Operation, value: Value) -> Value:
    dtype = op.types[0].dtype
    if is_pointer(dtype):
        return value.typed(dtype)
    return from_bits(code, stored_bits(code, value), dtype)
