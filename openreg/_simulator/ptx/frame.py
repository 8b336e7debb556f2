"""The registers of the threads that run some PTX, one thread to a lane."""

import re
from collections.abc import Callable
from typing import Any

from openreg._C.machine import Fixed, Op, Type
from openreg._simulator.cards import card
from openreg._simulator.machine import bits, numbers
from openreg._simulator.machine.code import Code
from openreg._simulator.machine.values import Value, size_of
from openreg._simulator.ptx.syntax import (
    Address,
    Operand,
    SingleBits,
    Statement,
    Symbol,
    Variable,
    bits_of,
)

_FLOATS = {
    "f16": "f16",
    "bf16": "bf16",
    "f32": "f32",
    "tf32": "f32",
    "f64": "f64",
    "e4m3": "f8E4M3FN",
    "e5m2": "f8E5M2",
}

Rule = Callable[[Any, Statement], None]  # It takes a `Frame`, or the kind that it needs.


def dtype_of(type: str) -> str:
    """The machine's dtype for one element of a PTX type."""
    element = type.removesuffix("x2")
    return _FLOATS.get(element, f"i{bits_of(element)}" if element[0] in "bsup" else element)


def is_float(type: str) -> bool:
    return type.removesuffix("x2") in _FLOATS


def is_unsigned(type: str) -> bool:
    return type[0] in "bu" and not is_float(type)


class Frame:
    """A register holds its bits as an integer of its own width."""

    def __init__(self, code: Code, rules: dict[str, Rule]) -> None:
        self.code = code
        self.values: dict[str, Value] = {}
        self.active = code.constant(-1, "i1")  # The threads that have come to this statement.
        self.guard: Value | None = None  # Its predicate.
        self._rules = rules

    @property
    def mask(self) -> Value:
        """The threads that carry out this statement."""
        return self.code.both(self.active, self.guard) if self.guard else self.active

    def run(self, statement: Statement) -> None:
        self.code.line = statement.line
        if (rule := self._rules.get(statement.opcode)) is None:
            raise self.unsupported(statement)
        self.guard = self.get(statement.guard, "pred") if statement.guard else None
        rule(self, statement)

    def unsupported(self, statement: Statement) -> NotImplementedError:
        return self.code.unsupported(f"the PTX instruction `{statement}`")

    def read(self, variable: Variable) -> Value:
        return self.values.get(variable.name) or self.code.constant(0, f"i{variable.bits}")

    def write(self, variable: Variable, value: Value) -> None:
        if self.guard:
            value = self.code.select(self.guard, value, self.read(variable))
        self.values[variable.name] = value

    def value_of(self, symbol: Symbol) -> Value:
        """A special register, or the address of a place in its own space."""
        code = self.code
        if symbol.name in ("%globaltimer", "%clock64", "%clock"):
            return code.compute(Op.Clock, Type.I64, code.new((), "i64"))
        if symbol.name == "%smid":
            return code.apply(Op.Rem, code.fixed[Fixed.ProgramX], card().multi_processor_count)
        if match := re.fullmatch(r"%(n?)ctaid\.([xyz])", symbol.name):
            return code.fixed[(Fixed.GridX if match[1] else Fixed.ProgramX) + "xyz".index(match[2])]
        raise code.unsupported(f"PTX that uses {symbol.name}")

    def pointer_to(self, address: Address, space: str) -> Value:
        """`space` is empty for a generic address."""
        if space not in ("", "global"):
            raise self.code.unsupported(f"PTX that uses {space} memory")
        return self.get(address, "u64")

    # Operands, as values of a type.

    def _bits(self, operand: Operand, width: int) -> Value:
        code = self.code
        match operand:
            case Variable():
                value = self.read(operand)
                return code.invert(value) if operand.is_negated else value
            case Symbol():
                return self.value_of(operand)
            case Address(base, offset):
                value = self._resized(self._bits(base, width), width, is_unsigned=True)
                return code.apply(Op.Add, value, offset) if offset else value
            case list():
                count = width // len(operand)
                parts = [self.get(each, f"b{count}") for each in operand]
                return bits.join(code, parts, count) if len(parts) > 1 else parts[0]
            case float():
                return code.constant(operand, f"f{max(width, 32)}").typed(f"i{max(width, 32)}")
        return code.constant(operand, f"i{max(width, 32)}")

    def _resized(self, value: Value, width: int, is_unsigned: bool) -> Value:
        code, dtype = self.code, f"i{width}"
        if value.dtype == dtype:
            return value
        if width == 1:
            return code.test(Op.NotEqual, value, 0)
        if 8 * size_of(value.dtype) > width:
            return numbers.narrow(code, numbers.convert(code, value, "i32"), dtype)
        if is_unsigned:
            value = numbers.widened(code, value) if width == 64 else numbers.unsigned(code, value)
        return numbers.convert(code, value, "i64" if width == 64 else "i32").typed(dtype)

    def get(self, operand: Operand, type: str) -> Value:
        dtype, width = dtype_of(type), bits_of(type)
        if is_float(type) and isinstance(operand, SingleBits):
            return numbers.to_float(self.code, self.code.constant_bits(operand, "f32"), dtype)
        if is_float(type) and isinstance(operand, int | float):
            return numbers.to_float(self.code, self.code.constant(operand, "f64"), dtype)
        value = self._resized(self._bits(operand, width), width, is_unsigned=True)
        return numbers.from_bits(self.code, value, dtype) if is_float(type) else value

    def get_elements(self, operand: Operand, type: str) -> list[Value]:
        """The two of a packed type such as `f16x2`, the lower first, or else the only one."""
        if not type.endswith("x2"):
            return [self.get(operand, type)]
        width = bits_of(type)
        low = self.get(operand, f"b{2 * width}")
        high = self.code.apply(Op.ShiftRight, low, width)
        if width == 32:
            low, high = (numbers.convert(self.code, each, "i32") for each in (low, high))
        return [numbers.from_bits(self.code, each, dtype_of(type)) for each in (low, high)]

    def put(self, operand: Operand, value: Value, type: str) -> None:
        """`value` has the dtype of `type`. A wider register gets it extended."""
        code, width = self.code, bits_of(type)
        if is_float(type):
            value = numbers.narrow(code, numbers.to_bits(code, value), f"i{width}")
        if isinstance(operand, Variable):
            self.write(operand, self._resized(value, operand.bits, not type.startswith("s")))
        elif isinstance(operand, list):
            count = width // len(operand)
            for position, each in enumerate(operand):
                part = code.apply(Op.ShiftRight, value, position * count) if position else value
                self.put(each, self._resized(part, count, is_unsigned=True), f"b{count}")
        elif operand != Symbol("_"):
            raise code.unsupported(f"PTX that writes to {operand}")

    def put_elements(self, operand: Operand, values: list[Value], type: str) -> None:
        if not type.endswith("x2"):
            self.put(operand, values[0], type)
            return
        width = bits_of(type)
        joined = bits.join(self.code, [numbers.to_bits(self.code, each) for each in values], width)
        self.put(operand, numbers.narrow(self.code, joined, f"i{2 * width}"), f"b{2 * width}")
