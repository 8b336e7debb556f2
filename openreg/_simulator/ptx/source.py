"""Finds functions and variables in a module's text, without reading the rest of it."""

import functools
import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

import torch

from openreg._simulator.ptx.syntax import (
    Body,
    Declaration,
    Lines,
    read_body,
    read_declaration,
    read_number,
)

_LINKAGE = r"^(?:\.(?:visible|extern|weak|common)\s+)*"
_FUNCTION = re.compile(
    rf"{_LINKAGE}\.(?:entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[$\w]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^;{]*)\{",
    re.MULTILINE,
)
_VARIABLE = re.compile(rf"{_LINKAGE}\.(?:global|const|shared)\b[^;]*", re.MULTILINE)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)
_ADDRESS = re.compile(
    r"(?:(?P<mask>0[xX][fF]{2}0*)\()?(?:generic\()?(?P<name>[$_a-zA-Z][$\w]*)\)?"
    r"(?P<offset>\+\d+)?\)?"
)
_MOVED_NAME = re.compile(r"\bmov\.[ub]64\s+%\w+,\s*([$\w]+);")
_FIRST_FUNCTION = 2**20  # An address that no memory has.
_BRACE = re.compile(r"//[^\n]*|[{}]")


class Signature(NamedTuple):
    results: list[Declaration]
    parameters: list[Declaration]
    most_threads: int

    @property
    def places(self) -> list[Declaration]:
        """In the order of a call's operands."""
        return [*self.results, *self.parameters]


def readable_name(mangled: str) -> str:
    """Without a return type, a namespace, template arguments or parameters."""
    name = torch._C._demangle(mangled.partition("#")[0])
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}", "", name)) != name:
        name = shorter
    return str(re.findall(r"[$\w]+", name)[-1])


def initial_bytes(variable: Declaration, address_of: Callable[[str], int]) -> bytearray:
    """`address_of` takes the name of a function or of a variable."""
    data = bytearray()
    number: int | float | None
    for word in variable.initializer:
        if address := _ADDRESS.fullmatch(word):
            number = address_of(address["name"]) + int(address["offset"] or 0)
            if address["mask"]:  # One of its bytes, in a packed structure.
                number >>= int(address["mask"], 16).bit_length() - 8
        elif (number := read_number(word)) is None:
            name = readable_name(variable.name)
            raise NotImplementedError(f"openreg cannot read the value {word} of {name}.")
        if isinstance(number, float):
            data += struct.pack("<d" if variable.element_bits == 64 else "<f", number)
        else:
            data += (number % 2**variable.element_bits).to_bytes(
                variable.element_bits // 8, "little"
            )
    return data.ljust(variable.size, b"\0")


class Source:
    def __init__(self, text: str) -> None:
        self._text = text

    @functools.cached_property
    def _functions(self) -> dict[str, re.Match[str]]:
        return {each["name"]: each for each in _FUNCTION.finditer(self._text)}

    @functools.cached_property
    def _files(self) -> dict[int, str]:
        return {int(number): path for number, path in _FILE.findall(self._text)}

    @functools.cached_property
    def variables(self) -> dict[str, Declaration]:
        found = filter(None, map(read_declaration, _VARIABLE.findall(self._text)))
        return {each.name: each for each in found}

    @functools.cached_property
    def functions_with_addresses(self) -> list[str]:
        """Those that a call through a pointer can reach."""
        words = (word for each in self.variables.values() for word in each.initializer)
        names = {each["name"] for each in map(_ADDRESS.fullmatch, words) if each}
        return sorted(names.union(_MOVED_NAME.findall(self._text)) & self._functions.keys())

    def address_of(self, function: str) -> int:
        return _FIRST_FUNCTION + 16 * self.functions_with_addresses.index(function)

    def defines(self, function: str) -> bool:
        return function in self._functions

    def signature(self, function: str) -> Signature:
        match = self._functions[function]
        results, parameters = (
            list(filter(None, map(read_declaration, (match[group] or "").split(","))))
            for group in ("results", "parameters")
        )
        bounds = re.findall(r"\.(?:max|req)ntid([\d\s,]+)", match["directives"]) or ["1024"]
        return Signature(results, parameters, math.prod(map(int, bounds[0].split(","))))

    def body(self, function: str) -> Body:
        start, depth = self._functions[function].end(), 1
        for brace in _BRACE.finditer(self._text, start):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                lines = Lines("an unknown line", self._files)
                return read_body(self._text[start : brace.start()], {}, lines)
        raise ValueError(f"The PTX of {function} has no end.")
