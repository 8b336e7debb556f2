"""CUDA's libdevice, in terms of the machine's operations."""

import re
from collections.abc import Callable

from openreg._C.machine import Op, Rounding
from openreg._simulator.machine import bits, numbers
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert, widened
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value
from openreg._simulator.triton.ttir import Operation

RULES = Rules()

# fmt: off
_ALIASES = {
    "fabs": "abs", "fdivide": "div", "finite": "isfinite", "isfinited": "isfinite",
    "isinfd": "isinf", "isnand": "isnan", "signbitd": "signbit", "nearbyint": "rint",
    "llrint": "rint", "llround": "round", "powi": "pow", "scalbn": "ldexp", "rcp64h": "rcp",
    "norm3d": "norm", "norm4d": "norm", "rnorm3d": "rnorm", "rnorm4d": "rnorm",
    "fmax": "max", "fmin": "min",
}
# fmt: on
_RECIPROCALS = {"rsqrt": "sqrt", "rcbrt": "cbrt", "rhypot": "hypot", "rnorm": "norm"}
_INFINITY = float("inf")
_PREDICATES: dict[str, Callable[[Code, Value], Value]] = {
    "isnan": bits.is_nan,
    "isinf": lambda code, x: code.test(Op.Equal, code.apply(Op.Abs, x), _INFINITY),
    "isfinite": lambda code, x: code.test(Op.Less, code.apply(Op.Abs, x), _INFINITY),
    "signbit": lambda code, x: code.test(Op.Less, x.typed(x.bits), 0),
}


def _float_function(code: Code, name: str, dtype: str, *values: Value) -> Value:
    if name in _PREDICATES:
        return numbers.unsigned(code, _PREDICATES[name](code, *values)).typed(dtype)
    if name in _RECIPROCALS:
        return code.apply(Op.Div, 1, _float_function(code, _RECIPROCALS[name], dtype, *values))
    if name == "rcp":
        return code.apply(Op.Div, 1, *values)
    if name == "copysign":
        return bits.copy_sign(code, *values)
    if name == "saturate":
        return code.apply(Op.Min, code.apply(Op.Max, *values, 0), 1)
    if name == "norm":
        rest = _float_function(code, name, dtype, *values[1:]) if values[2:] else values[1]
        return numbers.mathematical(code, Op.Hypot, dtype, values[0], rest)
    return numbers.mathematical(code, _operation(code, name), dtype, *values)


def _operation(code: Code, name: str) -> Op:
    """The machine has libdevice's names, as in `CylBesselI0` for `cyl_bessel_i0`."""
    op = Op.__members__.get("".join(map(str.capitalize, name.split("_"))))
    if op is None:
        raise code.unsupported(f"libdevice's function {name}")
    return op


def _conversion(
    code: Code, source: str, target: str, rounding: Rounding, dtype: str, value: Value
) -> Value:
    if target in ("hiint", "loint"):
        shift = 32 if target == "hiint" else 0
        return convert(code, code.apply(Op.ShiftRight, value.typed("i64"), shift), "i32")
    if source.startswith("u"):
        return numbers.unsigned_to_float(code, value, dtype, rounding)
    if dtype.startswith("f"):
        return convert(code, value, dtype, rounding)
    whole = code.apply(numbers.TO_WHOLE[rounding], value)
    return numbers.float_to_integer(code, whole, dtype, target.startswith("u"))


def _bit_function(code: Code, name: str, first: Value, *rest: Value) -> Value | None:
    match name:
        case "clz":
            return code.map(Op.LeadingZeros, first.type, "i32", first)
        case "popc":
            return code.map(Op.CountOnes, first.type, "i32", first)
        case "ffs":
            lowest = code.apply(Op.And, first, code.apply(Op.Sub, 0, first))
            zeros = code.map(Op.LeadingZeros, first.type, "i32", lowest)
            return code.apply(Op.Sub, 8 * first.register.width, zeros)
        case "abs":
            return bits.absolute(code, first)
        case "brev":
            return bits.reverse(code, first)
        case "byte_perm":
            return bits.permute_bytes(code, first, rest[0], code.apply(Op.And, rest[1], 0x7777))
        case "hiloint2double":
            return bits.join(code, [rest[0], first], 32)
        case "mulhi" | "mul64hi" | "umulhi" | "umul64hi":
            return bits.multiply_high(code, first, rest[0], name.startswith("u"))
    return None


def _wide_function(code: Code, name: str, *values: Value) -> Value | None:
    """These take 32 bits, and are worked out in 64, where nothing overflows."""
    is_unsigned = name.startswith("u")
    a, b, *rest = (
        widened(code, each) if is_unsigned else convert(code, each, "i64") for each in values
    )
    match name.removeprefix("u"):
        case "hadd":
            return code.apply(Op.ShiftRight, code.apply(Op.Add, a, b), 1)
        case "rhadd":
            return code.apply(Op.ShiftRight, code.apply(Op.Add, code.apply(Op.Add, a, b), 1), 1)
        case "mul24":
            return code.apply(Op.Mul, *(bits.low_24(code, each, is_unsigned) for each in (a, b)))
        case "sad":
            return code.apply(Op.Add, bits.absolute(code, code.apply(Op.Sub, a, b)), *rest)
    return None


@RULES.of("tt.extern_elementwise")
def _call(code: Code, op: Operation, *values: Value) -> Value:
    symbol, dtype = op.string("symbol"), op.types[0].dtype
    match = re.fullmatch(r"__nv_(?:fast_)?(\w+?)(?:_(r[nzud]))?", symbol)
    if match is None:
        raise code.unsupported(f"the external function {symbol}")
    name, rounding = match[1], numbers.ROUNDINGS[match[2] or "rn"]
    if "_as_" in name:
        return values[0].typed(dtype)
    if pair := re.fullmatch(r"(float|double|u?int|u?ll)2(\w+)", name):
        return _conversion(code, pair[1], pair[2], rounding, dtype, *values)
    if all(each.lane.startswith("i") for each in values):
        result = _bit_function(code, name.removesuffix("ll").removeprefix("ll"), *values)
        if result is None and len(values) > 1:
            result = _wide_function(code, name, *values)
        if result is None:
            raise code.unsupported(f"the external function {symbol}")
        return result.typed(dtype) if dtype == "f64" else convert(code, result, dtype)
    if any(each.dtype == "f32" for each in values):
        name = name.removesuffix("f")
    if match[2] and name != "fma":
        name = name[1:]  # As in `fadd_rz` and `dsqrt_rn`.
    if rounding == Rounding.Nearest:
        return _float_function(code, _ALIASES.get(name, name), dtype, *values)
    if name == "rcp":
        return code.apply(Op.Div, 1, *values, rounding=rounding)
    return code.apply(_operation(code, name), *values, rounding=rounding)
