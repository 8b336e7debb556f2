"""Loads, stores, atomics, and a kernel's other effects."""

import re

from openreg._simulator.triton.code import (
    NARROW_FLOATS,
    Code,
    Instruction,
    Label,
    Opcode,
    Value,
    is_pointer,
    size_of,
)
from openreg._simulator.triton.lowering.arithmetic import convert, from_bits, to_bits, widened
from openreg._simulator.triton.lowering.context import Rules
from openreg._simulator.triton.ttir import Operation

RULES = Rules()

_ATOMICS = {"fadd": "add", "max": "maxs", "min": "mins", "umax": "maxu", "umin": "minu"}


def _pointee(pointer: Value) -> str:
    inner = pointer.dtype.removeprefix("!tt.ptr<")
    return inner if is_pointer(inner) else re.findall(r"\w+", inner)[0]


def _access(
    code: Code, opcode: Opcode, functions: str, pointer: Value, mask: Value | None, *values: Value
) -> Value:
    """Gives the bits that memory held."""
    dtype = _pointee(pointer)
    operands = code.alike(pointer, mask or code.constant(-1, "i1"), *values)
    old = code.new(operands[0].shape, f"i{max(32, 8 * size_of(dtype))}")
    result = None if opcode == Opcode.STORE else old
    code.emit(Instruction(opcode, functions, result, operands, old.lanes, [size_of(dtype)]))
    return old


@RULES.of("tt.addptr")
def _advance(code: Code, op: Operation, pointer: Value, offset: Value) -> Value:
    shift = size_of(_pointee(pointer)).bit_length() - 1
    return code.map(f"advance.{offset.lane}", pointer.dtype, pointer, offset, details=[shift])


@RULES.of("tt.load", "tt.atomic_load")
def _load(
    code: Code, op: Operation, pointer: Value, mask: Value | None = None, other: Value | None = None
) -> Value:
    """A volatile load is how older kernels poll a flag."""
    polls = op.name == "tt.atomic_load" or op.attribute("isVolatile") == "true"
    bits = _access(code, Opcode.ATOMIC if polls else Opcode.LOAD, "", pointer, mask)
    value = from_bits(code, bits, op.types[0].dtype)
    return code.select(mask, value, other) if mask and other else value


@RULES.of("tt.store")
def _store(
    code: Code, op: Operation, pointer: Value, value: Value, mask: Value | None = None
) -> None:
    _access(code, Opcode.STORE, "", pointer, mask, to_bits(code, value))


@RULES.of("tt.atomic_store")
def _store_atomically(
    code: Code, op: Operation, pointer: Value, value: Value, mask: Value | None = None
) -> None:
    _access(code, Opcode.ATOMIC, f"exchange.{value.bits}", pointer, mask, to_bits(code, value))


@RULES.of("tt.atomic_rmw")
def _update(
    code: Code, op: Operation, pointer: Value, value: Value, mask: Value | None = None
) -> Value:
    dtype = value.dtype
    functions = f"{_ATOMICS.get(op.keyword, op.keyword)}.{value.lane}"
    if op.keyword == "exch":
        functions, value = f"exchange.{value.bits}", to_bits(code, value)
    elif dtype in NARROW_FLOATS:
        functions = f"to.value.{dtype} {functions} to.nearest.{dtype} to.bits.{dtype}"
    return from_bits(code, _access(code, Opcode.ATOMIC, functions, pointer, mask, value), dtype)


@RULES.of("tt.atomic_cas")
def _compare_and_swap(
    code: Code, op: Operation, pointer: Value, expected: Value, value: Value
) -> Value:
    expected = to_bits(code, expected)
    if size_of(value.dtype) < size_of("i32"):  # Memory's bits come with zeros above them.
        expected = code.map(f"to.u{8 * size_of(value.dtype)}.i32", "i32", expected)
    old = _access(
        code, Opcode.ATOMIC, f"swap.{value.bits}", pointer, None, expected, to_bits(code, value)
    )
    return from_bits(code, old, value.dtype)


@RULES.of("tt.atomic_poll")
def _poll(code: Code, op: Operation, pointer: Value, expected: Value, *timeout: Value) -> Value:
    if timeout or pointer.shape:
        raise code.unsupported("a poll of a block or with a timeout")
    top = code.place(Label())
    found = from_bits(code, _access(code, Opcode.ATOMIC, "", pointer, None), expected.dtype)
    matches = code.map(f"eq.{found.lane}", "i1", found, expected)
    code.jump(top, unless=matches)
    return matches


@RULES.of("tt.assert")
def _assert(code: Code, op: Operation, condition: Value) -> None:
    code.emit(Instruction(Opcode.ASSERT, op.string, None, [condition], condition.lanes))


@RULES.of("tt.print")
def _print(code: Code, op: Operation, *values: Value) -> None:
    if not values:
        code.emit(Instruction(Opcode.PRINT, op.string))
    for i, (value, is_signed) in enumerate(zip(values, op.integers("isSigned"), strict=True)):
        if op.attribute("hex") == "true" or is_pointer(value.dtype):
            bits = to_bits(code, value)
            style, shown = "x", widened(code, bits.typed(f"i{8 * size_of(value.dtype)}"))
        elif value.lane[0] == "f":
            style, shown = "f", convert(code, value, "f64")
        else:
            style, shown = ("d", value) if is_signed else ("u", widened(code, value))
        prefix = op.string + (f"(operand {i}) " if len(values) > 1 else "")
        details = [ord(style), 2 * size_of(value.dtype), *value.shape]
        code.emit(Instruction(Opcode.PRINT, prefix, None, [shown], value.lanes, details))
