"""Constants, conversions, and what is computed lane by lane."""

import re

from openreg._simulator.triton.code import (
    NARROW_FLOATS,
    NARROW_INTEGERS,
    Code,
    Value,
    is_pointer,
    lane_of,
    size_of,
)
from openreg._simulator.triton.lowering.context import Rules
from openreg._simulator.triton.ttir import Operation

RULES = Rules()

ADDRESS_MASK = 2**48 - 1  # Above it, a pointer has its origin.

# fmt: off
_FUNCTIONS = {
    "arith.addi": "add", "arith.subi": "sub", "arith.muli": "mul", "arith.shli": "shl",
    "arith.divsi": "divs", "arith.remsi": "rems", "arith.shrsi": "shrs",
    "arith.minsi": "mins", "arith.maxsi": "maxs",
    "arith.addf": "add", "arith.subf": "sub", "arith.mulf": "mul", "arith.divf": "div",
    "tt.precise_divf": "div", "tt.approx_divf": "div", "math.fma": "fma",
    "math.sqrt": "sqrt", "tt.precise_sqrt": "sqrt",
}
# Their results need no rounding or wrapping.
_EXACT_FUNCTIONS = {
    "arith.andi": "and", "arith.ori": "or", "arith.xori": "xor",
    "arith.minnumf": "minnum", "arith.maxnumf": "maxnum",
    "arith.minimumf": "minimum", "arith.maximumf": "maximum",
    "arith.negf": "neg", "math.absf": "abs", "math.floor": "floor", "math.ceil": "ceil",
}
_UNSIGNED_FUNCTIONS = {
    "arith.divui": "divu", "arith.remui": "remu", "arith.shrui": "shru",
    "arith.minui": "minu", "arith.maxui": "maxu", "tt.mulhiui": "mulhiu",
}
# fmt: on
# These have vector code for float32. The rest of libdevice goes through float64.
_VECTORIZED = ("exp", "exp2", "log", "log2", "sin", "cos", "tanh")


def narrow(code: Code, value: Value, dtype: str, rounding: str = "nearest") -> Value:
    """Rounds or wraps a value whose lanes are those of `dtype`."""
    if dtype in NARROW_FLOATS:
        return code.map(f"to.{rounding}.{dtype}", dtype, value)
    return (
        code.map(f"to.{dtype}.i32", dtype, value)
        if dtype in NARROW_INTEGERS
        else value.typed(dtype)
    )


def convert(code: Code, value: Value, lane: str, suffix: str = "") -> Value:
    """Between two types of lane, taking an integer as signed."""
    if value.lane == lane:
        return value.typed(lane)
    if lane == "i64" and value.lane == "f32":
        value = convert(code, value, "f64")
    return code.map(f"to.{lane}.{value.lane}{suffix}", lane, value)


def unsigned(code: Code, value: Value) -> Value:
    """With zeros above its bits, in a lane of the same type."""
    if value.dtype in NARROW_INTEGERS:
        return code.map(f"to.u{value.dtype[1:]}.i32", value.dtype, value)
    return value


def widened(code: Code, value: Value) -> Value:
    """An unsigned integer, in 64 bits."""
    return code.map("to.i64.u32", "i64", unsigned(code, value)) if value.lane == "i32" else value


def unsigned_to_float(code: Code, value: Value, lane: str, suffix: str = "") -> Value:
    if value.dtype in NARROW_INTEGERS:
        return convert(code, unsigned(code, value), lane)
    return code.map(f"to.{lane}.u64{suffix}", lane, widened(code, value))


def float_to_unsigned(code: Code, value: Value, lane: str) -> Value:
    return code.map(f"to.u{lane[1:]}.f64", lane, convert(code, value, "f64"))


def to_bits(code: Code, value: Value) -> Value:
    """As memory holds it, in the low bytes of an integer."""
    if value.dtype in NARROW_FLOATS:
        return code.map(f"to.bits.{value.dtype}", "i32", value)
    if is_pointer(value.dtype):
        return code.map("and.i64", "i64", value, code.constant(ADDRESS_MASK, "i64"))
    return (unsigned(code, value) if value.dtype == "i1" else value).typed(value.bits)


def from_bits(code: Code, bits: Value, dtype: str) -> Value:
    if dtype in NARROW_FLOATS:
        return code.map(f"to.value.{dtype}", dtype, bits)
    return bits.typed(dtype) if is_pointer(dtype) else narrow(code, bits, dtype)


def mathematical(code: Code, name: str, dtype: str, *operands: Value) -> Value:
    """Calls one of libdevice's functions."""
    if name in _VECTORIZED and operands[0].lane == "f32":
        return narrow(code, code.apply(name, *operands), dtype)
    wide = code.apply(name, *(convert(code, each, "f64") for each in operands))
    return narrow(code, convert(code, wide, lane_of(dtype)), dtype)


def _literal(code: Code, text: str, dtype: str) -> Value:
    if dtype[0] == "i":
        number = int({"true": "1", "false": "0"}.get(text, text), 0)
        half = 2 ** (int(dtype[1:]) - 1)
        return code.constant((number + half) % (2 * half) - half, dtype)
    if text.startswith("0x"):
        return from_bits(
            code, code.constant(int(text, 0), "i64" if dtype == "f64" else "i32"), dtype
        )
    return narrow(code, code.constant(float(text), dtype), dtype)


@RULES.of("arith.constant")
def _constant(code: Code, op: Operation) -> Value:
    shape, dtype = op.types[0]
    text = re.sub(r"^ (\{[^}]*\} )?(dense<)?", "", op.text).split(" : ")[0].split(" loc(")[0]
    words = re.findall(r"[\w.+-]+", text)
    if text.startswith('"'):  # A long list is printed as its bytes.
        data, size = bytes.fromhex(words[0][2:]), size_of(dtype)
        words = [f"0x{data[i : i + size][::-1].hex()}" for i in range(0, len(data), size)]
    if len(words) == 1:
        return code.broadcast(_literal(code, words[0], dtype), shape)
    result = code.new((len(words),), dtype)
    for i, word in enumerate(words):
        code.copy(_literal(code, word, dtype), result.rows(i, i + 1))
    return result.viewed(shape)


@RULES.of("ub.poison")
def _poison(code: Code, op: Operation) -> Value:
    return code.constant(0, op.types[0].dtype, op.types[0].shape)


@RULES.of(*_FUNCTIONS)
def _rounded(code: Code, op: Operation, *operands: Value) -> Value:
    return narrow(code, code.apply(_FUNCTIONS[op.name], *operands), operands[0].dtype)


@RULES.of(*_EXACT_FUNCTIONS)
def _exact(code: Code, op: Operation, *operands: Value) -> Value:
    return code.apply(_EXACT_FUNCTIONS[op.name], *operands)


@RULES.of(*_UNSIGNED_FUNCTIONS)
def _unsigned(code: Code, op: Operation, *operands: Value) -> Value:
    result = code.apply(_UNSIGNED_FUNCTIONS[op.name], *(unsigned(code, each) for each in operands))
    return narrow(code, result, result.dtype)


@RULES.of(*(f"math.{name}" for name in (*_VECTORIZED, "erf")), "arith.remf")
def _library(code: Code, op: Operation, *operands: Value) -> Value:
    name = "fmod" if op.name == "arith.remf" else op.name.removeprefix("math.")
    return mathematical(code, name, operands[0].dtype, *operands)


@RULES.of("math.rsqrt")
def _rsqrt(code: Code, op: Operation, value: Value) -> Value:
    result = code.apply("div", code.constant(1, value.lane), code.apply("sqrt", value))
    return narrow(code, result, value.dtype)


@RULES.of("math.absi")
def _absolute(code: Code, op: Operation, value: Value) -> Value:
    negated = code.apply("sub", code.constant(0, value.dtype), value)
    return narrow(code, code.apply("maxs", value, negated), value.dtype)


@RULES.of("tt.clampf")
def _clamp(code: Code, op: Operation, value: Value, low: Value, high: Value) -> Value:
    kind = "imum" if op.attribute("propagateNan") == "all" else "num"
    return code.apply(f"min{kind}", code.apply(f"max{kind}", value, low), high)


@RULES.of("arith.select")
def _select(code: Code, op: Operation, *operands: Value) -> Value:
    return code.select(*operands)


@RULES.of("arith.cmpi", "arith.cmpf")
def _compare(code: Code, op: Operation, a: Value, b: Value) -> Value:
    def test(name: str, *pair: Value) -> Value:
        return code.map(f"{name}.{a.lane}", "i1", *pair)

    name = op.keyword
    if name[1] == "g":
        name, a, b = name.replace("g", "l"), b, a
    if op.name == "arith.cmpi" or name in ("oeq", "une", "olt", "ole"):
        return test(name, a, b)  # Extending the sign keeps the order of unsigned numbers too.
    if name == "uno":
        return code.apply("or", test("une", a, a), test("une", b, b))
    if name == "ord":
        return code.apply("and", test("oeq", a, a), test("oeq", b, b))
    raise code.unsupported(f"the comparison {name}")


@RULES.of("arith.extsi", "arith.trunci", "arith.sitofp", "arith.fptosi")
@RULES.of("arith.extf", "arith.truncf", "tt.fp_to_fp")
def _convert(code: Code, op: Operation, value: Value) -> Value:
    dtype, toward_zero = op.types[0].dtype, op.attribute("rounding") == "rtz"
    result = convert(code, value, lane_of(dtype), "@rz" * toward_zero)
    if op.name in ("arith.extsi", "arith.extf"):
        return result.typed(dtype)
    return narrow(code, result, dtype, "lesser" if toward_zero else "nearest")


@RULES.of("arith.extui")
def _extend(code: Code, op: Operation, value: Value) -> Value:
    dtype = op.types[0].dtype
    return (widened(code, value) if dtype == "i64" else unsigned(code, value)).typed(dtype)


@RULES.of("arith.uitofp", "arith.fptoui")
def _convert_unsigned(code: Code, op: Operation, value: Value) -> Value:
    dtype = op.types[0].dtype
    change = unsigned_to_float if op.name == "arith.uitofp" else float_to_unsigned
    return narrow(code, change(code, value, lane_of(dtype)), dtype)


@RULES.of("arith.bitcast", "tt.bitcast", "tt.ptr_to_int", "tt.int_to_ptr")
def _reinterpret(code: Code, op: Operation, value: Value) -> Value:
    dtype = op.types[0].dtype
    if is_pointer(dtype) and is_pointer(value.dtype):
        return value.typed(dtype)
    return from_bits(code, to_bits(code, value), dtype)
