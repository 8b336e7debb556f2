"""Reads Triton's IR.

Its Python bindings give the types of results, but hide most attributes and all branches. The
printed form has those, one operation to a line, so this reads both.
"""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_NAME = r"%[\w$.#-]+"
_STRING = r'"(?:[^"\\]|\\.)*"'
_OPERATION = re.compile(r'(?:(%[^=]*) = )?"?([\w.]+)"?(.*)')


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: str  # As MLIR spells it: `i1`, `bf16`, `!tt.ptr<f32>`.


@dataclasses.dataclass
class Block:
    label: str
    arguments: list[str]
    operations: list["Operation"] = dataclasses.field(default_factory=list)


Region = list[Block]


@dataclasses.dataclass
class Operation:
    name: str
    results: list[str]
    text: str  # What follows its name.
    types: list[Type] = dataclasses.field(default_factory=list)  # Of the results.
    regions: list[Region] = dataclasses.field(default_factory=list)
    line: str = ""

    @property
    def operands(self) -> list[str]:
        return names_in(re.sub(_STRING, "", self.text))

    @property
    def keyword(self) -> str:
        """The first word, such as the predicate of a comparison."""
        return str(re.findall(r"\w+", self.text)[0])

    @property
    def string(self) -> str:
        """The first, in which MLIR has escaped each special byte."""
        quoted = re.findall(_STRING, self.text)[0][1:-1].replace("\\\\", "\\5C").encode()
        raw = re.sub(rb"\\(..)", lambda match: bytes.fromhex(match[1].decode()), quoted)
        return raw.decode(errors="replace")

    def attribute(self, name: str) -> str | None:
        match = re.search(rf"\b{name} = ([\w-]+)", re.sub(_STRING, "", self.text))
        return match[1] if match else None

    def integer(self, name: str) -> int:
        return int(self.attribute(name) or 0)

    def integers(self, name: str) -> list[int]:
        (listed,) = re.findall(rf"\b{name} = array<i\d+([^>]*)>", self.text)
        return [int(each) for each in re.findall(r"-?\d+", listed)]


def names_in(text: str) -> list[str]:
    return re.findall(_NAME, text)


def parse_type(text: str) -> Type:
    if match := re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text):
        return Type(tuple(map(int, match[1].split("x")[:-1])), match[2])
    return Type((), text)


def parameters_of(function: Operation) -> dict[str, str]:
    """The names and the types. Only a kernel's types are whole, since they have no spaces."""
    return dict(re.findall(rf"({_NAME}): ([^\s,)]+)", re.sub(_STRING, "", function.text)))


def symbol_of(operation: Operation) -> str:
    return str(re.findall(rf"@({_STRING}|[\w$.-]+)", operation.text)[0])


class _Reader:
    def __init__(self, text: str, library: str) -> None:
        self._places = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.MULTILINE))
        self._lines = (each.strip() for each in text.splitlines() if not each.startswith("#loc"))
        self._library = library
        self.finished: list[Operation] = []  # Inner ones first, as MLIR walks them.

    def _frames(self, place: str) -> Iterator[tuple[str, str]]:
        """The files and lines of a location, from the innermost call out."""
        for file, line, alias in re.findall(rf"({_STRING}):(\d+)|{_STRING}|(#loc\d*)", place):
            if file:
                yield Operation("", [], file).string, line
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
                label = re.findall(r"\^\w+", text)[0]
                region.append(Block(label, names_in(re.sub(_STRING, "", text))))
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
            types.append(
                [parse_type(str(operation.get_result(i).get_type())) for i in range(count)]
            )

    module.walk(note_types)
    with_results = (each for each in reader.finished if each.results)
    for operation, found in zip(with_results, types, strict=True):
        operation.types = found
    return {symbol_of(each): each for each in functions}
