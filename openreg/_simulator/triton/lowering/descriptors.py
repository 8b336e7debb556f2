"""Tensor descriptors, on the cards that have hardware for them. Triton rewrites them for the rest.

A descriptor is a block of 64-bit lanes, so that it passes through branches and loops like any other
value: its base, its shape, its strides, whether it pads with NaN, and whether it rounds to TF32.
"""

from typing import NamedTuple

from triton.tools.tensor_descriptor import TensorDescriptor

from openreg._C.machine import Op
from openreg._simulator.machine import accesses
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.numbers import convert, round_to_even_tf32
from openreg._simulator.machine.program import Message
from openreg._simulator.machine.rules import Rules
from openreg._simulator.machine.values import Value, size_of
from openreg._simulator.triton.lowering.memory import UPDATES
from openreg._simulator.triton.ttir import Operation, Type

RULES = Rules()

CAN_ROUND_TO_TF32 = hasattr(TensorDescriptor, "round_f32_to_tf32")
_ALIGNMENT = 16
_PADDING_WITH_NAN = 2


class _Descriptor(NamedTuple):
    base: Value
    shape: list[Value]
    strides: list[Value]
    pads_with_nan: Value
    rounds_to_tf32: Value


def lanes_of(type: Type) -> int:
    return 2 * len(type.shape) + 3


def _pack(code: Code, *fields: Value) -> Value:
    return code.stack(*(convert(code, each, "i64").viewed((1,)) for each in fields))


def _unpack(code: Code, packed: Value, type: Type) -> _Descriptor:
    base, *layout, pads, rounds = (
        code.whole(packed.rows(i, i + 1)).viewed(()) for i in range(lanes_of(type))
    )
    rank = len(type.shape)
    flags = (code.test(Op.NotEqual, each, 0) for each in (pads, rounds))
    return _Descriptor(base.typed(f"*{type.dtype}"), layout[:rank], layout[rank:], *flags)


def receive(code: Code, type: Type) -> Value:
    """One from the host takes the parameters that it has once Triton has rewritten it."""
    dtypes = [f"*{type.dtype}", *["i64"] * (2 * len(type.shape)), "i1"]
    fields = [code.parameter(each) for each in dtypes]
    rounds = code.parameter("i1") if CAN_ROUND_TO_TF32 else code.constant(0, "i1")
    return _pack(code, *fields, rounds)


def _expect_aligned(code: Code, bytes: Value, what: str) -> None:
    message = Message(
        f"uses a tensor descriptor whose {what} is not a multiple of {_ALIGNMENT} bytes",
        "misaligned-descriptor",
        "pad the tensor's rows, or use pointers and a mask",
    )
    remainder = code.apply(Op.And, bytes.typed("i64"), _ALIGNMENT - 1)
    code.expect(code.test(Op.Equal, remainder, 0), bytes, message)


@RULES.of("tt.make_tensor_descriptor")
def _make(code: Code, op: Operation, base: Value, *layout: Value) -> Value:
    end = code.skip_unless_inspected()
    _expect_aligned(code, base, "base")
    for stride in layout[len(layout) // 2 : -1]:
        _expect_aligned(code, code.apply(Op.Mul, stride, size_of(base.dtype[1:])), "stride")
    code.place(end)
    pads = code.constant(op.integer("padding") == _PADDING_WITH_NAN, "i64")
    return _pack(code, base, *layout, pads, code.constant(0, "i64"))


def _locate(
    code: Code, op: Operation, packed: Value, offsets: tuple[Value, ...]
) -> tuple[_Descriptor, Value, Value]:
    """Also gives the block's pointers, and which of them lie within the tensor.

    An offset that is a block lists the indices, as in a gather.
    """
    type = op.descriptor_type
    descriptor = _unpack(code, packed, type)
    end = code.skip_unless_inspected()
    last = code.apply(Op.Mul, convert(code, offsets[-1], "i64"), size_of(type.dtype))
    _expect_aligned(code, last, "offset in the last dimension")
    code.place(end)
    shape = tuple(max(size, each.lanes) for size, each in zip(type.shape, offsets, strict=True))
    pointers, mask = descriptor.base, code.constant(-1, "i1")
    for axis, offset in enumerate(offsets):
        indices = convert(code, offset, "i64")
        if not offset.shape:
            indices = code.apply(Op.Add, convert(code, code.range(0, shape[axis]), "i64"), indices)
        is_inside = code.both(
            code.test(Op.LessOrEqual, 0, indices),
            code.test(Op.Less, indices, descriptor.shape[axis]),
        )
        distances = code.apply(Op.Mul, indices, descriptor.strides[axis])
        pointers = accesses.advance(code, pointers, code.along(distances, axis, shape))
        mask = code.both(mask, code.along(is_inside, axis, shape))
    return descriptor, pointers, mask


@RULES.of("tt.descriptor_load", "tt.descriptor_gather")
def _load(code: Code, op: Operation, packed: Value, *offsets: Value) -> Value:
    descriptor, pointers, mask = _locate(code, op, packed, offsets)
    dtype = op.types[0].dtype
    other = code.constant(0, dtype)
    if not dtype.startswith("i"):
        other = code.select(descriptor.pads_with_nan, float("nan"), other)
    block = accesses.load(code, pointers.typed(f"*{dtype}"), mask, other)
    if dtype == "f32":
        block = code.select(descriptor.rounds_to_tf32, round_to_even_tf32(code, block), block)
    return block.viewed(op.types[0].shape)


@RULES.of("tt.descriptor_store", "tt.descriptor_scatter")
def _store(code: Code, op: Operation, packed: Value, *rest: Value) -> None:
    _, pointers, mask = _locate(code, op, packed, rest[:-1])
    accesses.store(code, pointers, rest[-1].viewed(pointers.shape), mask)


@RULES.of("tt.descriptor_reduce")
def _reduce(code: Code, op: Operation, packed: Value, *rest: Value) -> None:
    if op.keyword not in UPDATES:
        raise code.unsupported(f"a descriptor's atomic {op.keyword}")
    _, pointers, mask = _locate(code, op, packed, rest[:-1])
    is_unsigned = op.descriptor_type.is_unsigned and op.keyword in ("min", "max")
    block = rest[-1].viewed(pointers.shape)
    accesses.update(code, UPDATES[op.keyword], pointers, block, mask, is_unsigned)
