"""What works on a block as a whole: shapes, products, reductions and scans."""

import math
import re

from openreg._simulator.triton.code import Code, Value
from openreg._simulator.triton.lowering.arithmetic import convert, from_bits, narrow, unsigned
from openreg._simulator.triton.lowering.context import Context, Rules
from openreg._simulator.triton.lowering.control import apply_to_lanes
from openreg._simulator.triton.ttir import Operation

RULES = Rules()

_TF32_BITS = 0xFFFF_E000


def _range(code: Code, start: int, count: int) -> Value:
    return code.call("range.i32", code.new((count,), "i32"), details=[start])


def _stack(code: Code, *parts: Value) -> Value:
    """Along the first axis."""
    first = parts[0]
    result = code.new((sum(each.shape[0] for each in parts), *first.shape[1:]), first.dtype)
    done = 0
    for part in parts:
        code.copy(part, result.rows(done, done := done + part.shape[0]))
    return result


def _axis_first(code: Code, value: Value, axis: int) -> Value:
    """So that any range along it is contiguous."""
    return code.permute(value, [axis, *(each for each in range(len(value.shape)) if each != axis)])


def _flip(code: Code, value: Value) -> Value:
    last = value.rows(value.shape[0] - 1, value.shape[0])
    return code.strided(last, value.shape, [-value.strides[0], *value.strides[1:]])


@RULES.of("tt.make_range")
def _make_range(code: Code, op: Operation) -> Value:
    return _range(code, op.integer("start"), op.types[0].shape[0])


@RULES.of("tt.splat", "tt.broadcast")
def _broadcast(code: Code, op: Operation, value: Value) -> Value:
    return code.broadcast(value, op.types[0].shape)


@RULES.of("tt.expand_dims", "tt.reshape", "tt.unsplat")
def _reshape(code: Code, op: Operation, value: Value) -> Value:
    return value.viewed(op.types[0].shape)


@RULES.of("tt.trans")
def _transpose(code: Code, op: Operation, value: Value) -> Value:
    return code.permute(value, op.integers("order"))


@RULES.of("tt.cat")
def _concatenate(code: Code, op: Operation, *parts: Value) -> Value:
    return _stack(code, *parts)


@RULES.of("tt.join")
def _join(code: Code, op: Operation, *parts: Value) -> Value:
    pair = _stack(code, *(each.viewed((1, each.lanes)) for each in parts))
    return code.permute(pair, (1, 0)).viewed(op.types[0].shape)


@RULES.of("tt.split")
def _split(code: Code, op: Operation, value: Value) -> list[Value]:
    pair = code.permute(value.viewed((value.lanes // 2, 2)), (1, 0))
    return [pair.rows(i, i + 1).viewed(value.shape[:-1]) for i in (0, 1)]


@RULES.of("tt.gather")
def _gather(code: Code, op: Operation, source: Value, indices: Value) -> Value:
    places = code.constant(0, "i32")
    for axis, (size, stride) in enumerate(zip(indices.shape, source.strides, strict=True)):
        along = [int(each == axis) for each in range(len(indices.shape))]
        index = (
            convert(code, indices, "i32")
            if axis == op.integer("axis")
            else code.strided(_range(code, 0, size), indices.shape, along)
        )
        places = code.apply("add", places, code.apply("mul", index, code.constant(stride, "i32")))
    result = code.new(indices.shape, source.dtype)
    return code.call(f"gather.{source.bits}", result, source, places, details=[source.lanes])


@RULES.of("tt.histogram")
def _histogram(code: Code, op: Operation, values: Value, mask: Value | None = None) -> Value:
    values = convert(code, unsigned(code, values), "i32")
    if mask:
        values = code.select(mask, values, code.constant(-1, "i32"))
    return code.call("histogram.i32", code.new(*op.types[0]), values, details=[values.lanes])


@RULES.of("tt.reduce")
def _reduce(context: Context, op: Operation, *blocks: Value) -> list[Value]:
    """Folds the axis in half until one row is left. A GPU's lanes meet in such a tree too."""
    values = [_axis_first(context, each, op.integer("axis")) for each in blocks]
    while half := values[0].shape[0] // 2:
        halves = [each.rows(i, i + half) for i in (0, half) for each in values]
        values = apply_to_lanes(context, op.regions[0], halves)
    return [each.viewed(op.types[0].shape) for each in values]


@RULES.of("tt.scan")
def _scan(context: Context, op: Operation, *blocks: Value) -> list[Value]:
    """Hillis and Steele's, which keeps the order of the operands."""
    axis, is_reversed = op.integer("axis"), op.attribute("reverse") == "true"
    values = [_axis_first(context, each, axis) for each in blocks]
    values = [_flip(context, each) if is_reversed else each for each in values]
    size, rank = values[0].shape[0], len(values[0].shape)
    for step in (2**power for power in range(size.bit_length() - 1)):
        pairs = [each.rows(i, i + size - step) for i in (0, step) for each in values]
        later = apply_to_lanes(context, op.regions[0], pairs)
        values = [
            _stack(context, old.rows(0, step), new) for old, new in zip(values, later, strict=True)
        ]
    values = [_flip(context, each) if is_reversed else each for each in values]
    return [
        context.permute(each, [*range(1, axis + 1), 0, *range(axis + 1, rank)]) for each in values
    ]


def _multiply(code: Code, a: Value, b: Value, addend: Value) -> Value:
    result = code.new(addend.shape, addend.dtype)
    code.call(f"dot.{addend.lane}", result, a, b, addend, details=[*a.shape[-2:], b.shape[-1]])
    return narrow(code, result, addend.dtype)


@RULES.of("tt.dot")
def _dot(context: Context, op: Operation, a: Value, b: Value, addend: Value) -> Value:
    if context.has_tf32 and a.dtype == "f32" and op.attribute("inputPrecision") == "tf32":
        # Triton does not round the factors, and tensor cores ignore their low bits.
        a, b = (
            context.map("and.i32", "f32", each, context.constant(_TF32_BITS, "i32"))
            for each in (a, b)
        )
    return _multiply(context, a, b, addend)


def _unpack_float4(code: Code, pairs: Value, axis: int) -> Value:
    """Two E2M1 numbers to a byte, low half first. Their bits are placed in a float16."""

    def apply(name: str, value: Value, number: int) -> Value:
        return code.apply(name, value, code.constant(number, "i32"))

    outer, inner = math.prod(pairs.shape[: axis + 1]), pairs.strides[axis]
    pairs = pairs.viewed((1, outer, inner)).typed("i32")
    halves = code.permute(_stack(code, pairs, apply("shru", pairs, 4)), (1, 0, 2))
    sign, rest = apply("shl", apply("and", halves, 8), 12), apply("shl", apply("and", halves, 7), 9)
    small = from_bits(code, code.apply("or", sign, rest), "f16")
    return code.apply("mul", small.typed("f32"), code.constant(2**14, "f32"))


@RULES.of("tt.dot_scaled")
def _dot_scaled(context: Context, op: Operation, *operands: Value) -> Value:
    *batch, m, n = (addend := operands[-1]).shape
    rank, factors = len(addend.shape), []
    swap = [*range(rank - 2), rank - 1, rank - 2]
    for side, text in zip(("lhs", "rhs"), op.text.split(","), strict=False):
        factor, *scale = context.look_up(re.findall(r"%[\w$.#-]+", text))
        factor = factor if side == "lhs" else context.permute(factor, swap)  # K is now last.
        rows = m if side == "lhs" else n
        if op.attribute(side) == "e2m1":
            factor = _unpack_float4(context, factor, rank - 1 - (factor.shape[-2] != rows))
        factor = factor.viewed((*batch, rows, factor.lanes // math.prod(batch) // rows)).typed(
            "f32"
        )
        for each in scale:
            powers = each
            if each.dtype == "i8":  # An exponent alone.
                powers = context.apply("shl", unsigned(context, each), context.constant(23, "i32"))
            group = factor.lanes // each.lanes
            spread = context.strided(powers.typed("f32"), (each.lanes, group), (1, 0))
            factor = context.apply("mul", factor, spread.viewed(factor.shape))
        factors.append(factor)
    return _multiply(context, factors[0], context.permute(factors[1], swap), addend)
