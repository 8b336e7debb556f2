"""A finished program. `csrc/simulator/machine/Program.h` describes each class and its fields."""

from typing import NamedTuple

from openreg._C.machine import Op, Rounding, Space, Style, Type


class Operand(NamedTuple):
    index: int  # type: ignore[assignment]
    start: int = 0
    lanes: int = 1


class Axis(NamedTuple):
    size: int
    stride: int


class Layout(NamedTuple):
    axes: list[Axis]


class Product(NamedTuple):
    rows: int
    depth: int
    columns: int


class Reduction(NamedTuple):
    combiner: Op
    size: int
    stride: int


class Update(NamedTuple):
    combiner: Op | None


class Target(NamedTuple):
    position: int


class Message(NamedTuple):
    text: str
    kind: str = ""
    fix: str = ""
    shows_value: bool = True


class Format(NamedTuple):
    prefix: str
    style: Style
    digits: int
    shape: tuple[int, ...]


Attributes = Layout | Product | Reduction | Update | Target | Message | Format | None


class Instruction(NamedTuple):
    op: Op
    type: Type
    result: Operand | None = None
    operands: tuple[Operand, ...] = ()
    attributes: Attributes = None
    rounding: Rounding = Rounding.Nearest
    makes_offset: bool = False
    may_borrow: bool = False
    is_volatile: bool = False
    alignment: int = 1
    line: str = ""


class RegisterType(NamedTuple):
    lanes: int
    width: int
    storage: int
    initial: int = 0
    is_kept: bool = False


class Parameter(NamedTuple):
    name: str
    position: int
    type: Type
    is_pointer: bool
    may_be_read: bool
    may_be_written: bool


class Array(NamedTuple):
    name: str
    space: Space
    address: int
    offset: int
    size: int
    copies: int
    stride: int
    first_parameter: int


class Program(NamedTuple):
    name: str
    parameters: list[Parameter]
    registers: list[RegisterType]
    instructions: list[Instruction]
    threads: tuple[int, int, int] = (0, 0, 0)
    arrays: tuple[Array, ...] = ()
