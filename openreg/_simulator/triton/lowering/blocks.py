"""What works on a block as a whole: shapes, products, reductions and scans."""

import math

from openreg._C.machine import Op, Type
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert, from_bits, narrow, unsigned
from openreg._simulator.machine.program import Message, Product, Reduction
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import SHORT_FLOATS, TYPES, Value
from openreg._simulator.triton.lowering.arithmetic import EXACT
from openreg._simulator.triton.lowering.context import Context
from openreg._simulator.triton.lowering.control import apply_to_lanes
from openreg._simulator.triton.ttir import Operation, Region

RULES = Rules()

_TF32_BITS = 0xFFFF_E000
_STRAY_INDEX = Message(
    "gives `tl.gather` an index outside its source", "out-of-bounds", "clamp the index first"
)


def _axis_first(code: Code, value: Value, axis: int) -> Value:
    """So that any range along it is contiguous."""
    return code.permute(value, [axis, *(each for each in range(len(value.shape)) if each != axis)])


def _flip(code: Code, value: Value) -> Value:
    last = value.rows(value.shape[0] - 1, value.shape[0])
    return code.strided(last, value.shape, [-value.strides[0], *value.strides[1:]])


@RULES.of("tt.make_range")
def _make_range(code: Code, op: Operation) -> Value:
    return code.range(op.integer("start"), op.types[0].shape[0])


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
    return code.stack(*parts)


@RULES.of("tt.join")
def _join(code: Code, op: Operation, *parts: Value) -> Value:
    pair = code.stack(*(each.viewed((1, each.lanes)) for each in parts))
    return code.permute(pair, (1, 0)).viewed(op.types[0].shape)


@RULES.of("tt.split")
def _split(code: Code, op: Operation, value: Value) -> list[Value]:
    pair = code.permute(value.viewed((value.lanes // 2, 2)), (1, 0))
    return [pair.rows(i, i + 1).viewed(value.shape[:-1]) for i in (0, 1)]


@RULES.of("tt.gather")
def _gather(code: Code, op: Operation, source: Value, indices: Value) -> Value:
    chosen = op.integer("axis")
    end = code.skip_unless_inspected()
    is_inside = code.test(Op.Less, indices, source.shape[chosen], is_unsigned=True)
    code.expect(is_inside, indices, _STRAY_INDEX)
    code.place(end)
    places = code.apply(Op.Mul, convert(code, indices, "i32"), source.strides[chosen])
    for axis, size in enumerate(indices.shape):
        if axis != chosen:
            distances = code.apply(Op.Mul, code.range(0, size), source.strides[axis])
            places = code.apply(Op.Add, places, code.along(distances, axis, indices.shape))
    result = code.new(indices.shape, source.dtype)
    return code.compute(Op.Gather, TYPES[source.bits], result, source, code.whole(places))


@RULES.of("tt.histogram")
def _histogram(code: Code, op: Operation, values: Value, mask: Value | None = None) -> Value:
    values = convert(code, unsigned(code, values), "i32")
    if mask:
        values = code.select(mask, values, -1)
    return code.compute(
        Op.Histogram, Type.I32, code.new(op.types[0].shape, "i32"), code.whole(values)
    )


def _plain_combiner(region: Region, dtype: str) -> Op | None:
    """The operation that a reduction's function consists of, if the machine can fold with it."""
    if len(region) > 1 or len(region[0].operations) != 2:
        return None
    only, end = region[0].operations
    if sorted(only.operands) != sorted(region[0].arguments) or end.operands != only.results:
        return None
    if only.name == "arith.addi" or (only.name == "arith.addf" and dtype not in SHORT_FLOATS):
        return Op.Add
    return EXACT.get(only.name)


@RULES.of("tt.reduce")
def _reduce(context: Context, op: Operation, *blocks: Value) -> list[Value]:
    axis, shape, first = op.integer("axis"), op.types[0].shape, blocks[0]
    if len(blocks) == 1 and (combiner := _plain_combiner(op.regions[0], first.dtype)):
        result = context.compute(
            Op.Reduce,
            first.type,
            context.new(shape, first.dtype),
            context.whole(first),
            attributes=Reduction(combiner, first.shape[axis], first.strides[axis]),
        )
        return [narrow(context, result, first.dtype) if combiner == Op.Add else result]
    # Folds the axis in half until one row is left. A GPU's lanes meet in such a tree too.
    values = [_axis_first(context, each, axis) for each in blocks]
    while half := values[0].shape[0] // 2:
        halves = [each.rows(i, i + half) for i in (0, half) for each in values]
        values = apply_to_lanes(context, op.regions[0], halves)
    return [each.viewed(shape) for each in values]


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
            context.stack(old.rows(0, step), new) for old, new in zip(values, later, strict=True)
        ]
    values = [_flip(context, each) if is_reversed else each for each in values]
    return [
        context.permute(each, [*range(1, axis + 1), 0, *range(axis + 1, rank)]) for each in values
    ]


def _multiply(code: Code, a: Value, b: Value, addend: Value) -> Value:
    result = code.compute(
        Op.Dot,
        addend.type,
        code.new(addend.shape, addend.dtype),
        *map(code.whole, (a, b, addend)),
        attributes=Product(a.shape[-2], a.shape[-1], b.shape[-1]),
    )
    return narrow(code, result, addend.dtype)


@RULES.of("tt.dot")
def _dot(context: Context, op: Operation, a: Value, b: Value, addend: Value) -> Value:
    if context.numerics.has_tf32 and a.dtype == "f32" and op.attribute("inputPrecision") == "tf32":
        # Triton does not round the factors, and tensor cores ignore their low bits.
        a, b = (
            context.apply(Op.And, each.typed("i32"), _TF32_BITS).typed("f32") for each in (a, b)
        )
    return _multiply(context, a, b, addend)


def _unpack_float4(code: Code, pairs: Value, axis: int) -> Value:
    """Two E2M1 numbers to a byte, low half first. Their bits are placed in a float16."""
    outer, inner = math.prod(pairs.shape[: axis + 1]), pairs.strides[axis]
    pairs = pairs.viewed((1, outer, inner)).typed("i32")
    halves = code.permute(code.stack(pairs, code.apply(Op.ShiftRight, pairs, 4)), (1, 0, 2))
    sign = code.apply(Op.ShiftLeft, code.apply(Op.And, halves, 8), 12)
    rest = code.apply(Op.ShiftLeft, code.apply(Op.And, halves, 7), 9)
    small = from_bits(code, code.apply(Op.Or, sign, rest), "f16")
    return code.apply(Op.Mul, small.typed("f32"), 2**14)


@RULES.of("tt.dot_scaled")
def _dot_scaled(context: Context, op: Operation, *operands: Value) -> Value:
    *batch, m, n = (addend := operands[-1]).shape
    rank, factors = len(addend.shape), []
    swap = [*range(rank - 2), rank - 1, rank - 2]
    for side, names in zip(("lhs", "rhs"), op.operand_groups, strict=False):
        factor, *scale = context.look_up(names)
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
                powers = context.apply(Op.ShiftLeft, unsigned(context, each), 23)
            group = factor.lanes // each.lanes
            spread = context.strided(powers.typed("f32"), (each.lanes, group), (1, 0))
            factor = context.apply(Op.Mul, factor, spread.viewed(factor.shape))
        factors.append(factor)
    return _multiply(context, factors[0], context.permute(factors[1], swap), addend)
