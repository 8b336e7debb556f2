"""Reads Triton's IR. No other module looks at its text.

Its Python bindings give the types of results, but hide most attributes and all branches. The
printed form has those, one operation to a line, so this reads both.
"""

import dataclasses
import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from openreg._simulator.machine.values import size_of

_NAME = r"%[\w$.#-]+"
_STRING = r'"(?:[^"\\]|\\.)*"'
_OPERATION = re.compile(r'(?:(%[^=]*) = )?"?([\w.]+)"?(.*)')
_DESCRIPTOR = r"!tt\.tensordesc<(?:tensor<)?((?:\d+x)+)([su]?)(\w+)"


class Type(NamedTuple):
    """The dtype is the machine's. A descriptor has the shape and the dtype of its block."""

    shape: tuple[int, ...]
    dtype: str
    is_descriptor: bool = False
    is_unsigned: bool = False  # Only a descriptor tells.


class Bits(int):
    """A constant that is given by its bits."""


class Successor(NamedTuple):
    label: str
    arguments: list[str]


@dataclasses.dataclass
class Block:
    label: str
    arguments: list[str]
    operations: list["Operation"] = dataclasses.field(default_factory=list)


Region = list[Block]


def _unescape(quoted: str) -> str:
    """MLIR writes each special byte as two hexadecimal digits."""
    escaped = quoted[1:-1].replace("\\\\", "\\5C").encode()
    raw = re.sub(rb"\\(..)", lambda match: bytes.fromhex(match[1].decode()), escaped)
    return raw.decode(errors="replace")


def _names_in(text: str) -> list[str]:
    return re.findall(_NAME, re.sub(_STRING, "", text))


def _shape(dimensions: str) -> tuple[int, ...]:
    return tuple(map(int, dimensions.split("x")[:-1]))


def _parse_type(text: str) -> Type:
    if match := re.match(_DESCRIPTOR, text):
        return Type(_shape(match[1]), match[3], is_descriptor=True, is_unsigned=match[2] == "u")
    match = re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text)
    shape, element = (_shape(match[1]), match[2]) if match else ((), text)
    return Type(shape, re.split(r"[,>]", element.replace("!tt.ptr<", "*"))[0])


def _parse_number(word: str, dtype: str) -> float:
    if word.startswith("0x"):
        return Bits(word, 16)
    if word in ("true", "false"):
        return Bits(word == "true")
    return Bits(word) if dtype.startswith("i") else float(word)


@dataclasses.dataclass
class Operation:
    name: str
    results: list[str]
    _text: str  # What follows its name.
    types: list[Type] = dataclasses.field(default_factory=list)  # Of the results.
    regions: list[Region] = dataclasses.field(default_factory=list)
    line: str = ""

    @functools.cached_property
    def _unquoted(self) -> str:
        return re.sub(_STRING, "", self._text)

    @property
    def operands(self) -> list[str]:
        """Of a loop, also the names that it defines."""
        return re.findall(_NAME, self._unquoted)

    @property
    def operand_groups(self) -> list[list[str]]:
        """Those between each two commas."""
        return [re.findall(_NAME, each) for each in self._unquoted.split(",")]

    @property
    def keyword(self) -> str:
        """The first word, such as the predicate of a comparison."""
        return str(re.findall(r"\w+", self._text)[0])

    @property
    def symbol(self) -> str:
        """The function that it defines or calls."""
        return str(re.findall(rf"@({_STRING}|[\w$.-]+)", self._text)[0])

    @property
    def descriptor_type(self) -> Type:
        """Of the descriptor that it takes."""
        return _parse_type(self._unquoted[self._unquoted.index("!tt.tensordesc") :])

    @property
    def parameters(self) -> dict[str, Type]:
        """Of a function. Only a kernel's types are whole, since they have no spaces."""
        found = re.findall(rf"({_NAME}): ([^\s,)]+)", self._unquoted)
        return {name: _parse_type(text) for name, text in found}

    @property
    def initializers(self) -> dict[str, str]:
        """Of a loop: the first value of each variable."""
        return dict(re.findall(rf"({_NAME}) = ({_NAME})", self._unquoted))

    @property
    def successors(self) -> list[Successor]:
        found = re.findall(r"(\^\w+)(?:\(([^:]*):)?", self._unquoted)
        return [Successor(label, _names_in(arguments)) for label, arguments in found]

    @property
    def numbers(self) -> list[float]:
        """Of a constant: one for all its lanes, or one for each."""
        dtype = self.types[0].dtype
        text = re.sub(r"^ (\{[^}]*\} )?(dense<)?", "", self._text).split(" : ")[0].split(" loc(")[0]
        words = re.findall(r"[\w.+-]+", text)
        if not text.startswith('"'):
            return [_parse_number(word, dtype) for word in words]
        data, size = bytes.fromhex(words[0][2:]), size_of(dtype)  # A long list.
        return [Bits.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size)]

    def string(self, name: str = "") -> str:
        """The attribute of that name, or else the first."""
        prefix = rf"\b{name} = " if name else ""
        return _unescape(re.findall(rf"{prefix}({_STRING})", self._text)[0])

    def attribute(self, name: str) -> str | None:
        match = re.search(rf"\b{name} = ([\w-]+)", self._unquoted)
        return match[1] if match else None

    def integer(self, name: str) -> int:
        return int(self.attribute(name) or 0)

    def integers(self, name: str) -> list[int]:
        """Empty if it has no such attribute."""
        match = re.search(rf"\b{re.escape(name)} = (?:array<i\d+|dense<)([^>]*)>", self._unquoted)
        return [int(each) for each in re.findall(r"-?\d+", match[1])] if match else []


class _Reader:
    def __init__(self, text: str, library: str) -> None:
        self._places = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.MULTILINE))
        self._lines = (each.strip() for each in text.splitlines() if not each.startswith("#"))
        self._library = library
        self.finished: list[Operation] = []  # Inner ones first, as MLIR walks them.

    def _frames(self, place: str) -> Iterator[tuple[str, str]]:
        """The files and lines of a location, from the innermost call out."""
        for file, line, alias in re.findall(rf"({_STRING}):(\d+)|{_STRING}|(#loc\d*)", place):
            if file:
                yield _unescape(file), line
            elif alias:
                yield from self._frames(self._places[alias])

    def _line_of(self, text: str) -> str:
        frames = self._frames(text.rpartition(" loc(")[2])
        own = (f"{file}:{line}" for file, line in frames if not file.startswith(self._library))
        return next(own, "an unknown line")

    def read_operation(self, text: str) -> Operation:
        match = _OPERATION.fullmatch(text)
        if match is None:
            raise NotImplementedError(f"openreg cannot read this line of Triton's IR: {text}")
        results: list[str] = []
        for name, count in re.findall(rf"({_NAME})(?::(\d+))?", match[1] or ""):
            results += [f"{name}#{i}" for i in range(int(count))] if count else [name]
        operation = Operation(match[2], results, match[3])
        while text.endswith("{"):
            region, text = self._read_region()
            operation.regions.append(region)
        operation.line = self._line_of(text)
        self.finished.append(operation)
        return operation

    def _read_region(self) -> tuple[Region, str]:
        """Also gives the line that closes it, which may open the next."""
        region = [Block("", [])]
        for text in self._lines:
            if text.startswith("}"):
                break
            if text.startswith("^"):
                if not region[-1].operations:
                    region.pop()
                region.append(Block(re.findall(r"\^\w+", text)[0], _names_in(text)))
            elif text:
                region[-1].operations.append(self.read_operation(text))
        return region, text

    def read_module(self) -> Operation:
        return self.read_operation(next(self._lines))


def read(module: Any, library: str) -> dict[str, Operation]:
    """Its functions, by name. A line under the folder `library` is credited to its caller."""
    reader = _Reader(module.str(), library)
    functions = reader.read_module().regions[0][0].operations
    types: list[list[Type]] = []

    def note_types(operation: Any) -> None:
        if count := operation.get_num_results():
            results = (operation.get_result(i) for i in range(count))
            types.append([_parse_type(str(each.get_type())) for each in results])

    module.walk(note_types)
    with_results = (each for each in reader.finished if each.results)
    for operation, found in zip(with_results, types, strict=True):
        operation.types = found
    return {each.symbol: each for each in functions}
