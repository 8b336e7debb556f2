"""Instructions for the machine of `csrc/simulator/triton/Program.h`, and their values."""

import dataclasses
import enum
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

Shape = tuple[int, ...]

NARROW_INTEGERS = ("i1", "i8", "i16")
# The size of each in memory.
NARROW_FLOATS = {"f16": 2, "bf16": 2, "f8E4M3FN": 1, "f8E5M2": 1}


class Opcode(enum.IntEnum):
    COMPUTE = 0
    LOAD = 1
    STORE = 2
    ATOMIC = 3
    JUMP = 4
    ASSERT = 5
    PRINT = 6


def is_pointer(dtype: str) -> bool:
    return dtype.startswith("!tt.ptr")


def lane_of(dtype: str) -> str:
    """The type in which a register holds it."""
    if is_pointer(dtype):
        return "i64"
    return "i32" if dtype in NARROW_INTEGERS else "f32" if dtype in NARROW_FLOATS else dtype


def size_of(dtype: str) -> int:
    if is_pointer(dtype):
        return 8
    return NARROW_FLOATS.get(dtype) or max(1, int(dtype[1:]) // 8)


@dataclasses.dataclass(eq=False)
class Register:
    size: int
    offset: int | None = None  # In the machine's memory.


class Value(NamedTuple):
    """Contiguous lanes of a register."""

    register: Register
    shape: Shape
    dtype: str
    start: int = 0

    @property
    def lanes(self) -> int:
        return math.prod(self.shape)

    @property
    def lane(self) -> str:
        return lane_of(self.dtype)

    @property
    def width(self) -> int:
        return size_of(self.lane)

    @property
    def bits(self) -> str:
        """The suffix of a function that only moves its lanes."""
        return f"i{8 * self.width}"

    @property
    def strides(self) -> list[int]:
        return [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

    def viewed(self, shape: Shape) -> "Value":
        return self._replace(shape=shape)

    def typed(self, dtype: str) -> "Value":
        return self._replace(dtype=dtype)

    def rows(self, begin: int, end: int) -> "Value":
        start = self.start + begin * self.strides[0]
        return self._replace(shape=(end - begin, *self.shape[1:]), start=start)


@dataclasses.dataclass(eq=False)
class Label:
    """A place to jump to, which sits among the instructions."""


@dataclasses.dataclass(eq=False)
class Instruction:
    opcode: Opcode
    text: str = ""
    result: Value | None = None
    operands: Sequence[Value] = ()
    lanes: int = 0
    details: Sequence[int] = ()
    target: Label | None = None
    line: str = ""


class Code:
    """Collects instructions. A scalar operand stands for a block of its value."""

    def __init__(self) -> None:
        self.items: list[Instruction | Label] = []
        self.line = ""

    def emit(self, instruction: Instruction) -> None:
        instruction.line = self.line
        self.items.append(instruction)

    def new(self, shape: Shape, dtype: str) -> Value:
        if (lane := lane_of(dtype)) not in ("i32", "i64", "f32", "f64"):
            raise self.unsupported(f"the type {dtype}")
        return Value(Register(math.prod(shape) * size_of(lane)), shape, dtype)

    def unsupported(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{self.line}: openreg cannot run {what} in a Triton kernel.")

    def call(
        self, function: str, result: Value, *operands: Value, details: Sequence[int] = ()
    ) -> Value:
        self.emit(Instruction(Opcode.COMPUTE, function, result, operands, result.lanes, details))
        return result

    def alike(self, *values: Value) -> list[Value]:
        shape = max((each.shape for each in values), key=len)
        return [self.broadcast(each, shape) for each in values]

    def map(
        self, function: str, dtype: str, *operands: Value, details: Sequence[int] = ()
    ) -> Value:
        """Calls a function that works lane by lane."""
        blocks = self.alike(*operands)
        return self.call(function, self.new(blocks[0].shape, dtype), *blocks, details=details)

    def apply(self, name: str, *operands: Value) -> Value:
        """The same, in the type of the first operand's lanes."""
        return self.map(f"{name}.{operands[0].lane}", operands[0].dtype, *operands)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.map(f"select.{yes.bits}", yes.dtype, condition, yes, no)

    def constant(self, number: float, dtype: str, shape: Shape = ()) -> Value:
        """`number` must be one that the lane can hold. An integer may be signed or not."""
        result = self.new(shape, dtype)
        if result.lane[0] == "f":
            packed = struct.pack("<f" if result.width == size_of("f32") else "<d", number)
            number = int.from_bytes(packed, "little")
        return self.call(f"fill.{result.bits}", result, details=[to_word(int(number))])

    def strided(
        self, value: Value, shape: Shape, strides: Sequence[int], into: Value | None = None
    ) -> Value:
        """Like `as_strided(...).contiguous()`. It copies only if it must, or if `into` is given."""
        axes: list[tuple[int, int]] = []
        for size, stride in zip(shape, strides, strict=True):
            if axes and axes[-1][1] == size * stride:
                axes[-1] = (axes[-1][0] * size, stride)
            elif size > 1:
                axes.append((size, stride))
        axes = axes or [(1, 1)]
        if into is None and [stride for _, stride in axes] == [1]:
            return value.viewed(shape)
        details = [len(axes), *(number for axis in axes for number in axis)]
        result = into or self.new(shape, value.dtype)
        return self.call(f"copy.{value.bits}", result, value, details=details)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        padded = value.viewed(value.shape or (1,) * len(shape))
        axes = zip(padded.shape, padded.strides, strict=True)
        return self.strided(value, shape, [stride * (size > 1) for size, stride in axes])

    def permute(self, value: Value, order: Sequence[int]) -> Value:
        shape = tuple(value.shape[axis] for axis in order)
        return self.strided(value, shape, [value.strides[axis] for axis in order])

    def copy(self, value: Value, into: Value | None = None) -> Value:
        into = into or self.new(value.shape, value.dtype)
        return self.strided(value, value.shape, value.strides, into)

    def assign(self, variables: Sequence[Value], values: Sequence[Value]) -> None:
        """All at once, as when a loop swaps two."""
        registers = {each.register for each in variables}
        changes = [
            (variable, self.copy(value) if value.register in registers else value)
            for variable, value in zip(variables, values, strict=True)
            if variable != value
        ]
        for variable, value in changes:
            self.copy(value, variable)

    def jump(self, target: Label, unless: Value | None = None) -> None:
        self.emit(Instruction(Opcode.JUMP, operands=[unless] if unless else [], target=target))

    def place(self, label: Label) -> Label:
        self.items.append(label)
        return label


def to_word(integer: int) -> int:
    """The signed integer with the same low 64 bits."""
    return (integer + 2**63) % 2**64 - 2**63
