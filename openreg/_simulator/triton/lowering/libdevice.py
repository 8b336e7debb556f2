"""CUDA's libdevice, in terms of the machine's functions."""

import re
from collections.abc import Callable

from openreg._simulator.triton.code import Code, Value
from openreg._simulator.triton.lowering import arithmetic
from openreg._simulator.triton.lowering.arithmetic import convert, mathematical, widened
from openreg._simulator.triton.lowering.context import Rules
from openreg._simulator.triton.ttir import Operation

RULES = Rules()

_TO_WHOLE = {"rn": "rint", "rz": "trunc", "ru": "ceil", "rd": "floor"}
# fmt: off
_ALIASES = {
    "fabs": "abs", "fdivide": "div", "finite": "isfinite", "isfinited": "isfinite",
    "isinfd": "isinf", "isnand": "isnan", "signbitd": "signbit", "nearbyint": "rint",
    "llrint": "rint", "llround": "round", "powi": "pow", "scalbn": "ldexp", "rcp64h": "rcp",
    "norm3d": "norm", "norm4d": "norm", "rnorm3d": "rnorm", "rnorm4d": "rnorm",
}
# fmt: on
_BASIC = ("add", "sub", "mul", "div", "fma", "sqrt", "abs", "floor", "ceil")
_RECIPROCALS = {"rsqrt": "sqrt", "rcbrt": "cbrt", "rhypot": "hypot", "rnorm": "norm"}


def _float_function(code: Code, name: str, suffix: str, dtype: str, *values: Value) -> Value:
    if name in _BASIC:
        return code.map(f"{name}.{dtype}{suffix}", dtype, *values)
    if name == "rcp":
        return _float_function(code, "div", suffix, dtype, code.constant(1, dtype), *values)
    if name in _RECIPROCALS:
        return _float_function(
            code, "rcp", "", dtype, _float_function(code, _RECIPROCALS[name], "", dtype, *values)
        )
    if name == "norm":
        rest = _float_function(code, name, "", dtype, *values[1:]) if values[2:] else values[1]
        return mathematical(code, "hypot", dtype, values[0], rest)
    return mathematical(code, name + "f" * (name == "nextafter" and dtype == "f32"), dtype, *values)


def _conversion(code: Code, source: str, target: str, mode: str, dtype: str, value: Value) -> Value:
    suffix = "" if mode == "rn" else f"@{mode}"
    if target in ("hiint", "loint"):
        shift = code.constant(32 * (target == "hiint"), "i64")
        return convert(code, code.apply("shru", value.typed("i64"), shift), "i32")
    if source[0] == "u":
        return arithmetic.unsigned_to_float(code, value, dtype, suffix)
    if dtype[0] == "f":
        return convert(code, value, dtype, suffix)
    whole = _float_function(code, _TO_WHOLE[mode], "", value.dtype, value)
    return (arithmetic.float_to_unsigned if target[0] == "u" else convert)(code, whole, dtype)


def _integer_function(code: Code, name: str, *values: Value) -> Value | None:
    """Those of 32 bits are worked out in 64, where nothing overflows."""

    def apply(function: str, *operands: Value | int) -> Value:
        blocks = (
            code.constant(each, "i64") if isinstance(each, int) else each for each in operands
        )
        return code.apply(function, *blocks)

    first = values[0]
    if name in ("clz", "popc"):
        return code.map(f"{name}.{first.lane}", "i32", first)
    if name == "mul64hi":  # The unsigned product, less one operand for each other that is negative.
        a, b = values
        excess = apply(
            "add", apply("and", apply("shrs", a, 63), b), apply("and", apply("shrs", b, 63), a)
        )
        return apply("sub", apply("mulhiu", a, b), excess)
    is_unsigned = name[0] == "u" or name in ("brev", "ffs", "byte_perm")
    a, *rest = (
        widened(code, each) if is_unsigned else convert(code, each, "i64") for each in values
    )

    def low_24(value: Value) -> Value:
        return apply("shru" if is_unsigned else "shrs", apply("shl", value, 40), 40)

    def reverse(value: Value) -> Value:
        for step in (1, 2, 4, 8, 16, 32):
            mask = (2**64 - 1) // (2**step + 1)
            high, low = apply("and", apply("shru", value, step), mask), apply("and", value, mask)
            value = apply("or", high, apply("shl", low, step))
        return apply("shru", value, 64 - 8 * first.width)

    def permute_bytes(pool: Value) -> Value:
        result = code.constant(0, "i64")
        for i in range(4):
            shift = apply("shl", apply("and", apply("shru", rest[1], 4 * i), 7), 3)
            result = apply(
                "or", result, apply("shl", apply("and", apply("shru", pool, shift), 255), 8 * i)
            )
        return result

    def find_first(value: Value) -> Value:
        zeros = code.map("clz.i64", "i32", apply("and", value, apply("sub", 0, value)))
        return apply("sub", 64, convert(code, zeros, "i64"))

    functions: dict[str, Callable[[], Value]] = {
        "abs": lambda: apply("maxs", a, apply("sub", 0, a)),
        "brev": lambda: reverse(a),
        "byte_perm": lambda: permute_bytes(apply("or", a, apply("shl", rest[0], 32))),
        "ffs": lambda: find_first(a),
        "hadd": lambda: apply("shrs", apply("add", a, rest[0]), 1),
        "rhadd": lambda: apply("shrs", apply("add", apply("add", a, rest[0]), 1), 1),
        "mul24": lambda: apply("mul", low_24(a), low_24(rest[0])),
        "mulhi": lambda: apply("shrs", apply("mul", a, rest[0]), 32),
        "mul64hi": lambda: apply("mulhiu", a, rest[0]),
        "sad": lambda: apply(
            "add", apply("sub", apply("maxs", a, rest[0]), apply("mins", a, rest[0])), rest[1]
        ),
        "hiloint2double": lambda: apply(
            "or", apply("shl", a, 32), apply("and", rest[0], 2**32 - 1)
        ),
    }
    function = functions.get(name.removeprefix("u"))
    return function() if function else None


@RULES.of("tt.extern_elementwise")
def _call(code: Code, op: Operation, *values: Value) -> Value:
    symbol, dtype = re.findall(r'symbol = "([^"]*)"', op.text)[0], op.types[0].dtype
    match = re.fullmatch(r"__nv_(?:fast_)?(\w+?)(?:_(r[nzud]))?", symbol)
    if match is None:
        raise code.unsupported(f"the external function {symbol}")
    name, mode = match[1], match[2] or "rn"
    if "_as_" in name:
        return values[0].typed(dtype)
    if pair := re.fullmatch(r"(float|double|u?int|u?ll)2(\w+)", name):
        return _conversion(code, pair[1], pair[2], mode, dtype, *values)
    if all(each.lane[0] == "i" for each in values):
        result = _integer_function(code, name.removesuffix("ll").removeprefix("ll"), *values)
        if result is None:
            raise code.unsupported(f"the external function {symbol}")
        return result.typed(dtype) if dtype == "f64" else convert(code, result, dtype)
    if any(each.dtype == "f32" for each in values):
        name = name.removesuffix("f")
    if match[2] and name != "fma":
        name = name[1:]  # As in `fadd_rz` and `dsqrt_rn`.
    suffix = "" if mode == "rn" else f"@{mode}"
    return _float_function(code, _ALIASES.get(name, name), suffix, dtype, *values)
