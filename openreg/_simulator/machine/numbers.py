"""Conversions between dtypes, with the results of PTX's `cvt`."""

from openreg._C import machine
from openreg._C.machine import Op, Rounding, Type
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.values import (
    SHORT_FLOATS,
    SHORT_INTEGERS,
    TYPES,
    Value,
    lane_of,
)

_TO_LANE = {"i32": Op.ToI32, "i64": Op.ToI64, "f32": Op.ToF32, "f64": Op.ToF64}
TO_WHOLE = {
    Rounding.Nearest: Op.Rint,
    Rounding.TowardZero: Op.Trunc,
    Rounding.Down: Op.Floor,
    Rounding.Up: Op.Ceil,
}
ROUNDINGS = {
    "rn": Rounding.Nearest,
    "rz": Rounding.TowardZero,
    "rd": Rounding.Down,
    "rm": Rounding.Down,
    "ru": Rounding.Up,
    "rp": Rounding.Up,
}


def narrow(code: Code, value: Value, dtype: str) -> Value:
    """Rounds or wraps a value whose lanes are those of `dtype`."""
    if dtype in SHORT_FLOATS:
        return code.map(Op.Narrow, TYPES[dtype], dtype, value)
    if dtype in SHORT_INTEGERS:
        return code.map(Op.ExtendSign, TYPES[dtype], dtype, value)
    return value.typed(dtype)


def convert(code: Code, value: Value, lane: str, rounding: Rounding = Rounding.Nearest) -> Value:
    """Between two types of lane, taking an integer as signed."""
    if value.lane == lane:
        return value.typed(lane)
    if lane == "i64" and value.lane == "f32":
        value = convert(code, value, "f64")
    return code.map(_TO_LANE[lane], value.type, lane, value, rounding=rounding)


def unsigned(code: Code, value: Value) -> Value:
    """With zeros above its bits, in a lane of the same type."""
    if value.dtype in SHORT_INTEGERS:
        return code.map(Op.ExtendZeros, TYPES[value.dtype], value.dtype, value)
    return value


def widened(code: Code, value: Value) -> Value:
    """An unsigned integer, in 64 bits."""
    if value.lane == "i32":
        return code.map(Op.ToI64, Type.U32, "i64", unsigned(code, value))
    return value


def to_float(code: Code, value: Value, dtype: str, rounding: Rounding = Rounding.Nearest) -> Value:
    """From a float or a signed integer, rounding once."""
    if dtype not in SHORT_FLOATS:
        return convert(code, value, dtype, rounding)
    if value.dtype in ("i32", "i64", "f64"):
        value = code.map(Op.ToOddF32, Type.F64, "f32", convert(code, value, "f64"))
    value = convert(code, value, "f32")
    if rounding == Rounding.Nearest:
        return narrow(code, value, dtype)
    lesser = code.map(Op.NarrowTowardZero, TYPES[dtype], dtype, value)
    if rounding == Rounding.TowardZero:
        return lesser
    pair = (lesser, value) if rounding == Rounding.Up else (value, lesser)
    greater = from_bits(code, code.apply(Op.Add, to_bits(code, lesser), 1), dtype)
    return code.select(code.test(Op.Less, *pair), greater, lesser)


def unsigned_to_float(
    code: Code, value: Value, dtype: str, rounding: Rounding = Rounding.Nearest
) -> Value:
    if value.dtype in SHORT_INTEGERS:
        return to_float(code, unsigned(code, value), dtype, rounding)
    lane = "f64" if dtype in SHORT_FLOATS else dtype
    near = code.map(_TO_LANE[lane], Type.U64, lane, widened(code, value), rounding=rounding)
    return to_float(code, near, dtype, rounding)


def float_to_integer(code: Code, value: Value, dtype: str, is_unsigned: bool) -> Value:
    """Toward zero and saturating, with 0 for NaN."""
    if dtype in SHORT_INTEGERS:
        count = 2 ** int(dtype[1:])
        lowest = 0 if is_unsigned else -count // 2
        whole = code.apply(Op.Max, convert(code, value, "i32"), lowest)
        return narrow(code, code.apply(Op.Min, whole, lowest + count - 1), dtype)
    if not is_unsigned:
        return convert(code, value, dtype)
    op = Op.ToU32 if dtype == "i32" else Op.ToU64
    return code.map(op, Type.F64, dtype, convert(code, value, "f64"))


def to_bits(code: Code, value: Value) -> Value:
    """As memory holds it, in the low bytes of an integer."""
    if value.dtype in SHORT_FLOATS:
        return code.map(Op.Encode, TYPES[value.dtype], "i32", value)
    return (unsigned(code, value) if value.dtype == "i1" else value).typed(value.bits)


def from_bits(code: Code, bits: Value, dtype: str) -> Value:
    if dtype in SHORT_FLOATS:
        return code.map(Op.Decode, TYPES[dtype], dtype, bits)
    return narrow(code, bits, dtype)


def round_to_tf32(code: Code, value: Value, increment: Value | int) -> Value:
    """Adds `increment` to the bits of a finite float32, and drops the last thirteen."""
    bits = value.typed("i32")
    rounded = code.apply(Op.And, code.apply(Op.Add, bits, increment), ~0x1FFF)
    is_finite = code.test(Op.Less, code.apply(Op.Abs, value), float("inf"))
    return code.select(is_finite, rounded, bits).typed("f32")


def round_to_even_tf32(code: Code, value: Value) -> Value:
    last = code.apply(Op.And, code.apply(Op.ShiftRight, value.typed("i32"), 13), 1)
    return round_to_tf32(code, value, code.apply(Op.Add, last, 0xFFF))


def mathematical(code: Code, op: Op, dtype: str, *operands: Value) -> Value:
    """Calls one of libdevice's functions, in float64 if there is no other."""
    lane = operands[0].lane
    if any(each.lane != lane for each in operands) or not machine.takes(op, TYPES[lane]):
        operands = tuple(convert(code, each, "f64") for each in operands)
    return narrow(code, convert(code, code.apply(op, *operands), lane_of(dtype)), dtype)
