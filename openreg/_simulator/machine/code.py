"""Collects a kernel's instructions, over as many registers as it likes."""

import ctypes
import dataclasses
import math
from collections.abc import Sequence

from openreg._C import machine
from openreg._C.machine import Fixed, Op, Rounding, Type
from openreg._simulator.machine.program import Attributes, Axis, Layout, Message
from openreg._simulator.machine.values import (
    TYPES,
    Register,
    Shape,
    Value,
    lane_of,
    signed,
    size_of,
)

# A number stands for a constant of the dtype of the first operand that is a `Value`.
Source = Value | int | float


@dataclasses.dataclass(eq=False)
class Label:
    """A place to jump to, which sits among the instructions."""


@dataclasses.dataclass(eq=False)
class Draft:
    """An instruction whose registers have no numbers yet."""

    op: Op
    type: Type = Type.I32
    result: Value | None = None
    operands: Sequence[Value] = ()
    attributes: Attributes = None
    rounding: Rounding = Rounding.Nearest
    target: Label | None = None
    is_volatile: bool = False
    alignment: int = 1
    line: str = ""


class Code:
    def __init__(self) -> None:
        self.items: list[Draft | Label] = []
        self.line = ""
        self.fixed = [self.new((), "i32") for _ in range(Fixed.FirstParameter)]
        self.parameters: list[Value] = []
        self._constants: dict[tuple[int, int], Register] = {}

    def emit(self, draft: Draft) -> None:
        draft.line = self.line
        self.items.append(draft)

    def unsupported(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{self.line}: openreg cannot run {what} in a kernel.")

    def new(self, shape: Shape, dtype: str) -> Value:
        if (lane := lane_of(dtype)) not in TYPES:
            raise self.unsupported(f"the type {dtype}")
        return Value(Register(math.prod(shape), size_of(lane)), shape, dtype)

    def parameter(self, dtype: str) -> Value:
        self.parameters.append(self.new((), dtype))
        return self.parameters[-1]

    def constant_bits(self, bits: int, dtype: str, shape: Shape = ()) -> Value:
        """`bits` are the lane's."""
        width = self.new((), dtype).register.width
        word = signed(bits, 8 * width)
        return Value(
            self._constants.setdefault((width, word), Register(1, width, word)), shape, dtype
        )

    def constant(self, number: float, dtype: str, shape: Shape = ()) -> Value:
        """`number` must be one that the lane can hold. An integer may be signed or not."""
        if lane_of(dtype) == "f32":
            number = int.from_bytes(ctypes.c_float(number), "little")
        elif dtype == "f64":
            number = int.from_bytes(ctypes.c_double(number), "little")
        return self.constant_bits(int(number), dtype, shape)

    def compute(
        self, op: Op, type: Type, result: Value, *operands: Value, attributes: Attributes = None
    ) -> Value:
        """An operation over whole blocks."""
        self.emit(Draft(op, type, result, operands, attributes))
        return result

    def alike(self, *sources: Source) -> list[Value]:
        values = [each for each in sources if isinstance(each, Value)]
        shape = max((each.shape for each in values), key=len)
        return [
            self.broadcast(each, shape)
            if isinstance(each, Value)
            else self.constant(each, values[0].dtype, shape)
            for each in sources
        ]

    def map(
        self,
        op: Op,
        type: Type,
        dtype: str,
        *sources: Source,
        rounding: Rounding = Rounding.Nearest,
    ) -> Value:
        """A lanewise operation, whose result has `dtype`."""
        operands = self.alike(*sources)
        shape = operands[0].shape
        words = [each.register.constant for each in operands if each.register.constant is not None]
        if len(words) == len(operands) and rounding == Rounding.Nearest:
            return self.constant_bits(machine.evaluate(op, type, words), dtype, shape)
        result = self.new(() if all(each.is_splat for each in operands) else shape, dtype)
        self.emit(Draft(op, type, result, operands, rounding=rounding))
        return result.viewed(shape)

    def apply(self, op: Op, *sources: Source, rounding: Rounding = Rounding.Nearest) -> Value:
        """The same, in the dtype of the operands. It neither rounds nor wraps a short one."""
        operands = self.alike(*sources)
        return self.map(op, operands[0].type, operands[0].dtype, *operands, rounding=rounding)

    def apply_unsigned(self, op: Op, *sources: Source) -> Value:
        operands = self.alike(*sources)
        return self.map(op, operands[0].unsigned_type, operands[0].dtype, *operands)

    def test(self, op: Op, a: Source, b: Source, is_unsigned: bool = False) -> Value:
        """Extending the sign keeps the order of short unsigned integers too."""
        a, b = self.alike(a, b)
        return self.map(op, a.unsigned_type if is_unsigned else a.type, "i1", a, b)

    def select(self, condition: Value, yes: Source, no: Source) -> Value:
        yes, no = self.alike(yes, no)
        if (known := condition.register.constant) is not None:
            return self.alike(yes if known else no, condition)[0]
        return self.map(Op.Select, TYPES[yes.bits], yes.dtype, condition, yes, no)

    def both(self, a: Value, b: Value) -> Value:
        """Of two masks."""
        if a.register.constant == -1:
            return self.alike(b, a)[0]
        return self.apply(Op.And, a, b)

    def invert(self, value: Value) -> Value:
        return self.apply(Op.Xor, value, -1)

    def range(self, start: int, count: int) -> Value:
        return self.compute(
            Op.Range, Type.I32, self.new((count,), "i32"), self.constant(start, "i32")
        )

    def strided(
        self, value: Value, shape: Shape, strides: Sequence[int], into: Value | None = None
    ) -> Value:
        """Like `as_strided(...).contiguous()`. It copies only if it must, or if `into` is given."""
        axes: list[Axis] = []
        for size, stride in zip(
            shape, [0] * len(shape) if value.is_splat else strides, strict=True
        ):
            if axes and axes[-1].stride == size * stride:
                axes[-1] = Axis(axes[-1].size * size, stride)
            elif size > 1:
                axes.append(Axis(size, stride))
        axes = axes or [Axis(1, 1)]
        if into is None and (value.is_splat or [each.stride for each in axes] == [1]):
            return value.viewed(shape)
        result = into or self.new(shape, value.dtype)
        return self.compute(Op.Copy, TYPES[value.bits], result, value, attributes=Layout(axes))

    def broadcast(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        if value.lanes == 1 or value.is_splat:
            return self.whole(value).viewed(shape) if value.lanes == 1 else value.viewed(shape)
        axes = zip(value.shape, value.strides, strict=True)
        return self.strided(value, shape, [stride if size > 1 else 0 for size, stride in axes])

    def along(self, value: Value, axis: int, shape: Shape) -> Value:
        """Broadcasts a block of one dimension, which becomes that axis."""
        return self.strided(value, shape, [int(each == axis) for each in range(len(shape))])

    def permute(self, value: Value, order: Sequence[int]) -> Value:
        shape = tuple(value.shape[axis] for axis in order)
        return self.strided(value, shape, [value.strides[axis] for axis in order])

    def stack(self, *parts: Value) -> Value:
        """Along the first axis."""
        first = parts[0]
        result = self.new((sum(each.shape[0] for each in parts), *first.shape[1:]), first.dtype)
        done = 0
        for part in parts:
            self.copy(part, result.rows(done, done + part.shape[0]))
            done += part.shape[0]
        return result

    def copy(self, value: Value, into: Value | None = None) -> Value:
        into = into or self.new(value.shape, value.dtype)
        return self.strided(value, value.shape, value.strides, into)

    def whole(self, value: Value) -> Value:
        """In a register that has just its lanes."""
        return value if value.lanes == value.register.lanes else self.copy(value)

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

    def jump(self, target: Label) -> None:
        self.emit(Draft(Op.Jump, target=target))

    def jump_if_any(self, mask: Value, target: Label) -> None:
        self.emit(Draft(Op.JumpIfAny, operands=[mask], target=target))

    def jump_if_none(self, mask: Value, target: Label) -> None:
        self.emit(Draft(Op.JumpIfNone, operands=[mask], target=target))

    def place(self, label: Label) -> Label:
        self.items.append(label)
        return label

    def skip_unless_inspected(self) -> Label:
        """What comes before the caller places this label is computed only under the sanitizer."""
        self.jump_if_none(self.fixed[Fixed.IsInspected], end := Label())
        return end

    def expect(self, holds: Value, shown: Value, message: Message) -> None:
        """`shown` is an integer or a pointer."""
        if shown.lane == "i32":
            shown = self.map(Op.ToI64, Type.I32, "i64", shown)
        holds, shown = self.alike(holds, shown)
        operands = [holds if shown.is_splat else self.whole(holds), shown]
        self.emit(Draft(Op.Expect, operands=operands, attributes=message))
