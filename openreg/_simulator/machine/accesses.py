"""Loads, stores and atomics. The pointer's dtype tells what the element is."""

from openreg._C.machine import Op, Type
from openreg._simulator.machine.code import Code, Draft
from openreg._simulator.machine.numbers import convert, from_bits, narrow, to_bits
from openreg._simulator.machine.program import Update
from openreg._simulator.machine.values import TYPES, Value, is_pointer, size_of

# See `tagged` in Memory.h.
_ADDRESS_BITS = 48
_INVERSE_OF_TAG_STEP = 30599


def advance(code: Code, pointer: Value, offset: Value) -> Value:
    shift = code.constant(size_of(pointer.dtype[1:]).bit_length() - 1, "i64")
    return code.map(Op.Advance, offset.type, pointer.dtype, pointer, offset, shift)


def untagged(code: Code, pointer: Value) -> Value:
    return code.apply(Op.And, pointer.typed("i64"), 2**_ADDRESS_BITS - 1)


def tagged_like(code: Code, address: Value, parameter: Value) -> Value:
    tag = code.apply(Op.And, parameter.typed("i64"), -(2**_ADDRESS_BITS))
    return code.apply(Op.Add, address, tag)


def address_of(code: Code, pointer: Value) -> Value:
    """Without the tag that names its parameter. One that was made from an integer has none."""
    bits = pointer.typed("i64")
    tag = convert(code, code.apply_unsigned(Op.ShiftRight, bits, _ADDRESS_BITS), "i32")
    origin = code.apply(Op.And, code.apply(Op.Mul, tag, _INVERSE_OF_TAG_STEP), 0xFFFF)
    is_tagged = code.test(Op.LessOrEqual, origin, len(code.parameters))
    return code.select(is_tagged, untagged(code, bits), bits)


def stored_bits(code: Code, value: Value) -> Value:
    return address_of(code, value) if is_pointer(value.dtype) else to_bits(code, value)


def _bits_dtype(pointer: Value) -> str:
    return f"i{8 * size_of(pointer.dtype[1:])}"


def _operands(code: Code, pointer: Value, mask: Value | None, *values: Value) -> list[Value]:
    pointer, mask, *rest = code.alike(pointer, mask or code.constant(-1, "i1"), *values)
    return [code.whole(pointer), mask if mask.is_splat else code.whole(mask), *rest]


def load(
    code: Code, pointer: Value, mask: Value | None = None, other: Value | None = None
) -> Value:
    dtype = _bits_dtype(pointer)
    padding = to_bits(code, other) if other else code.constant(0, dtype)
    operands = _operands(code, pointer, mask, padding)
    bits = code.compute(Op.Load, TYPES[dtype], code.new(operands[0].shape, dtype), *operands)
    return from_bits(code, bits, pointer.dtype[1:])


def store(code: Code, pointer: Value, value: Value, mask: Value | None = None) -> None:
    *rest, bits = _operands(code, pointer, mask, stored_bits(code, value))
    code.emit(Draft(Op.Store, TYPES[_bits_dtype(pointer)], operands=[*rest, code.whole(bits)]))


def _atomic(
    code: Code, combiner: Op | None, type: Type, pointer: Value, mask: Value | None, *values: Value
) -> Value:
    operands = _operands(code, pointer, mask, values[0], values[-1])
    old = code.new(operands[0].shape, _bits_dtype(pointer))
    code.compute(Op.Atomic, type, old, *operands, attributes=Update(combiner))
    return from_bits(code, old, pointer.dtype[1:])


def poll(code: Code, pointer: Value, mask: Value | None = None) -> Value:
    """A load that may be waiting for another program's store."""
    dtype = _bits_dtype(pointer)
    return _atomic(code, None, TYPES[dtype], pointer, mask, code.constant(0, dtype))


def update(
    code: Code, op: Op, pointer: Value, value: Value, mask: Value | None, is_unsigned: bool = False
) -> Value:
    """Gives the old value, as do the next two."""
    type = value.unsigned_type if is_unsigned else TYPES[value.dtype]
    return _atomic(code, op, type, pointer, mask, value)


def exchange(code: Code, pointer: Value, value: Value, mask: Value | None) -> Value:
    type = TYPES[_bits_dtype(pointer)]
    return _atomic(code, Op.Exchange, type, pointer, mask, stored_bits(code, value))


def compare_and_swap(
    code: Code, pointer: Value, expected: Value, value: Value, mask: Value | None = None
) -> Value:
    dtype = _bits_dtype(pointer)
    pair = narrow(code, stored_bits(code, expected), dtype), stored_bits(code, value)
    return _atomic(code, Op.CompareAndSwap, TYPES[dtype], pointer, mask, *pair)
