"""Blocks of lanes in registers, and their dtypes.

A dtype is one of `TYPES`, or a pointer to one, as in `*f32`.
"""

import dataclasses
import math
from typing import NamedTuple

from openreg._C.machine import Type

Shape = tuple[int, ...]

TYPES = {
    "i1": Type.I1,
    "i8": Type.I8,
    "i16": Type.I16,
    "i32": Type.I32,
    "i64": Type.I64,
    "f8E4M3FN": Type.F8E4M3,
    "f8E5M2": Type.F8E5M2,
    "f16": Type.F16,
    "bf16": Type.BF16,
    "f32": Type.F32,
    "f64": Type.F64,
}
SHORT_INTEGERS = ("i1", "i8", "i16")
# The size of each in memory.
SHORT_FLOATS = {"f16": 2, "bf16": 2, "f8E4M3FN": 1, "f8E5M2": 1}


def is_pointer(dtype: str) -> bool:
    return dtype.startswith("*")


def lane_of(dtype: str) -> str:
    """The dtype in which a register holds it."""
    if is_pointer(dtype):
        return "i64"
    if dtype in SHORT_INTEGERS:
        return "i32"
    return "f32" if dtype in SHORT_FLOATS else dtype


def size_of(dtype: str) -> int:
    if is_pointer(dtype):
        return 8
    return SHORT_FLOATS.get(dtype) or max(1, int(dtype[1:]) // 8)


def signed(integer: int, bits: int) -> int:
    """The signed integer with the same low bits."""
    half = 1 << (bits - 1)
    return (integer + half) % (2 * half) - half


@dataclasses.dataclass(eq=False)
class Register:
    lanes: int
    width: int
    constant: int | None = None  # Its bits, if they are known.
    is_kept: bool = False  # It starts as zeros, and each program leaves it so.


class Value(NamedTuple):
    """Contiguous lanes of a register. A register of one lane stands for a block of any shape."""

    register: Register
    shape: Shape
    dtype: str
    start: int = 0

    @property
    def lanes(self) -> int:
        return math.prod(self.shape)

    @property
    def is_splat(self) -> bool:
        return self.register.lanes == 1

    @property
    def lane(self) -> str:
        return lane_of(self.dtype)

    @property
    def type(self) -> Type:
        """For an operation on its lanes, which takes an integer as signed."""
        return TYPES[self.lane]

    @property
    def unsigned_type(self) -> Type:
        return Type.U32 if self.lane == "i32" else Type.U64

    @property
    def bits(self) -> str:
        """The integer dtype of its lanes' width."""
        return f"i{8 * self.register.width}"

    @property
    def strides(self) -> list[int]:
        return [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

    def viewed(self, shape: Shape) -> "Value":
        return self._replace(shape=shape)

    def typed(self, dtype: str) -> "Value":
        return self._replace(dtype=dtype)

    def rows(self, begin: int, end: int) -> "Value":
        start = 0 if self.is_splat else self.start + begin * self.strides[0]
        return self._replace(shape=(end - begin, *self.shape[1:]), start=start)
