"""Reads the body of a PTX function, or a snippet of inline PTX."""

import dataclasses
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple


class Variable(NamedTuple):
    """A register. No two scopes share a name."""

    name: str
    bits: int  # 1 for a predicate.
    is_negated: bool = False


CARRY = Variable("the carry", 1)  # Of `add.cc` and the like.


class Symbol(NamedTuple):
    """A special register, a label, a function or a place in memory."""

    name: str


class Address(NamedTuple):
    base: Variable | Symbol | int
    offset: int


# A list is a vector `{a, b}`, a pair `a|b` or the arguments of a call.
Operand = Variable | Symbol | Address | int | float | list["Operand"]


class Statement(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]  # Without their dots. The types are among them.
    operands: list[Operand]
    guard: Variable | None
    line: str

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def has(self, *modifiers: str) -> bool:
        return any(each in self.modifiers for each in modifiers)

    @property
    def types(self) -> list[str]:
        return [each for each in self.modifiers if _TYPE.fullmatch(each)]


class Declaration(NamedTuple):
    """Of a place in memory."""

    space: str
    name: str
    size: int  # Zero for an array of no stated size.
    alignment: int
    element_bits: int
    initializer: list[str]
    is_managed: bool = False


@dataclasses.dataclass
class Body:
    items: list[Statement | Symbol]  # A symbol is a label.
    declarations: list[Declaration]


_TYPE = re.compile(r"pred|[bsuf]\d+(x2)?|bf16(x2)?|tf32|u?e\dm\d(x2)?")
_NAME = r"[%$\w]+"
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ITEM = re.compile(
    rf"\s*(?:(?P<brace>[{{}}])|\.loc\s+(?P<place>[^\n]*)|(?P<label>{_NAME})\s*:(?!:)"
    r"|(?P<statement>[^;\s][^;]*)(?:;|\Z)|;)"
)
_INSTRUCTION = re.compile(rf"(?:@\s*(!?\s*{_NAME})\s+)?([\w.:]+)(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,\s][^,]*")
_MANAGED = ".attribute(.managed)"
_DECLARATION = re.compile(
    r"\.(?P<space>global|const|shared|local|param)\b(?P<modifiers>(?:\s*\.\w+(?:\s+\d+)?)*)"
    rf"\s+(?P<name>{_NAME})\s*(?P<sizes>(?:\[\d*\])*)(?:\s*=(?P<initializer>.*))?",
    re.DOTALL,
)


def listed(operand: Operand) -> list[Operand]:
    return operand if isinstance(operand, list) else [operand]


def leaves(operand: Operand | None) -> Iterator[Operand]:
    if isinstance(operand, list):
        for each in operand:
            yield from leaves(each)
    elif isinstance(operand, Address):
        yield operand.base
    elif operand is not None:
        yield operand


def bits_of(type: str) -> int:
    """Of one element of a type such as `f16x2`."""
    if type == "pred":
        return 1
    if match := re.match(r"u?e(\d)m(\d)", type):
        return min(8, 1 + int(match[1]) + int(match[2]))
    return int(re.findall(r"\d+", type)[0])


def width_of(type: str) -> int:
    """Of a whole register of that type."""
    return bits_of(type) * (2 if type.endswith("x2") else 1)


def read_number(text: str) -> int | float | None:
    """A float that is given by its 32 bits stays those bits."""
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}", text):
        return SingleBits(text[2:], 16)
    if re.fullmatch(r"0[dD][0-9a-fA-F]{16}", text):
        return float(struct.unpack(">d", bytes.fromhex(text[2:]))[0])
    if match := re.fullmatch(r"([+-]*)\s*(0[xXbB][0-9a-fA-F]+|\d+)U?", text):
        digits = match[2]
        magnitude = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
        return -magnitude if match[1].count("-") % 2 else magnitude
    return float(text) if re.fullmatch(r"[+-]?\d*\.?\d*(e[+-]?\d+)?", text) else None


class SingleBits(int):
    """A float32 constant."""


def read_declaration(text: str) -> Declaration | None:
    if (match := _DECLARATION.search(text.replace(_MANAGED, ""))) is None:
        return None
    modifiers = match["modifiers"]
    types = [each for each in re.findall(r"\.(\w+)", modifiers) if _TYPE.fullmatch(each)]
    bits = width_of(types[0])
    size = bits // 8 * int((re.findall(r"\.v(\d)", modifiers) or [1])[0])
    alignment = int((re.findall(r"\.align\s+(\d+)", modifiers) or [size])[0])
    initializer = re.findall(r"[^\s,{}]+", match["initializer"] or "")
    for count in re.findall(r"\[(\d*)\]", match["sizes"]):
        size *= int(count or len(initializer))
    is_managed = _MANAGED in text
    return Declaration(
        match["space"], match["name"], size, alignment, bits, initializer, is_managed
    )


@dataclasses.dataclass
class _Scope:
    number: int
    outer: "_Scope | None" = None
    registers: dict[str, int] = dataclasses.field(default_factory=dict)
    families: dict[str, int] = dataclasses.field(default_factory=dict)  # As in `%r<10>`.
    symbols: set[str] = dataclasses.field(default_factory=set)

    def own(self, name: str) -> str:
        return f"{name}#{self.number}" if self.number else name

    def declare_registers(self, text: str) -> None:
        modifiers, names = re.findall(r"((?:\s*\.\w+)+)(.*)", text, re.DOTALL)[0]
        bits = width_of(modifiers.split(".")[-1])
        for name, is_family in re.findall(rf"({_NAME})\s*(<\s*\d+\s*>)?", names):
            (self.families if is_family else self.registers)[name] = bits

    def find(self, name: str) -> Variable | Symbol:
        if bits := self.registers.get(name) or self.families.get(name.rstrip("0123456789")):
            return Variable(self.own(name), bits)
        if name in self.symbols or self.outer is None:
            return Symbol(self.own(name))
        return self.outer.find(name)

    def read_operand(self, text: str) -> Operand:
        text = text.strip()
        if text[0] in "{(":
            return [self.read_operand(each) for each in text[1:-1].split(",") if each.strip()]
        if "|" in text:
            return [self.read_operand(each) for each in text.split("|")]
        if (number := read_number(text)) is not None:
            return number
        if text[0] == "!":
            found = self.find(text[1:].strip())
            return found._replace(is_negated=True) if isinstance(found, Variable) else found
        if match := re.fullmatch(rf"\[\s*({_NAME})\s*([+-].*?)?\s*\]|({_NAME})\s*(\+.*)", text):
            name, offset = match[1] or match[3], match[2] or match[4] or "0"
            base = int(name, 0) if name[0].isdigit() else self.find(name)
            return Address(base, int(read_number(offset.replace(" ", "")) or 0))
        return self.find(text)

    def read_statement(self, text: str, line: str) -> Statement:
        match = _INSTRUCTION.fullmatch(text)
        if match is None:
            raise NotImplementedError(f"{line}: openreg cannot read this PTX: {text}")
        opcode, *modifiers = match[2].split(".")
        operands = [self.read_operand(each) for each in _OPERAND.findall(match[3])]
        guard = self.read_operand(match[1]) if match[1] else None
        if guard is not None and not isinstance(guard, Variable):
            raise NotImplementedError(f"{line}: this PTX has no predicate for its guard: {text}")
        return Statement(opcode, tuple(modifiers), operands, guard, line)


def _items(text: str) -> Iterator[tuple[str | None, str]]:
    for match in _ITEM.finditer(_COMMENT.sub(lambda found: found[1] or " ", text)):
        yield match.lastgroup, match[match.lastgroup or 0].strip()


def read_body(text: str, registers: dict[str, int], line_of: "Lines") -> Body:
    """`registers` has the bits of those that are declared already."""
    scope, scopes = _Scope(0, registers=dict(registers)), 0
    # A label may be used before it is declared, so operands are read in a second pass.
    pending: list[tuple[_Scope, str, str] | Symbol] = []
    declarations = []
    line = line_of.first
    for kind, item in _items(text):
        if item == "{":
            scopes += 1
            scope = _Scope(scopes, scope)
        elif item == "}":
            scope = scope.outer or scope
        elif kind == "place":
            line = line_of.describe(item)
        elif kind == "label":
            scope.symbols.add(item)
            pending.append(Symbol(scope.own(item)))
        elif item.startswith(".reg"):
            scope.declare_registers(item)
        elif item.startswith((".pragma", ".callprototype", ";")):
            continue
        elif item.startswith(".") and (declaration := read_declaration(item)):
            scope.symbols.add(declaration.name)
            declarations.append(declaration._replace(name=scope.own(declaration.name)))
        else:
            pending.append((scope, item, line))
    items = [
        each if isinstance(each, Symbol) else each[0].read_statement(*each[1:]) for each in pending
    ]
    return Body(items, declarations)


class Lines:
    """Names the source line of a `.loc` directive."""

    def __init__(self, first: str, files: dict[int, str] | None = None) -> None:
        self.first = first
        self._files = files or {}
        self._described: dict[tuple[str, ...], str] = {}

    def describe(self, directive: str) -> str:
        """A line in a header of the toolkit's or of torch's is credited to its caller."""
        place = tuple(directive.replace(",", " ").split()[:3])
        file = self._files.get(int(place[0]), "an unknown file")
        line = f"{file}:{place[1]}"
        caller = re.search(r"inlined_at\s+(\d+)\s+(\d+)\s+(\d+)", directive)
        if caller and _LIBRARY_HEADER.search(file):
            own = f"{self._files.get(int(caller[1]))}:{caller[2]}"
            line = self._described.get(caller.groups(), own)
        self._described[place] = line
        return line


_LIBRARY_HEADER = re.compile(r"/(site-packages|cuda[-.\d]*|usr/include|targets)/")
