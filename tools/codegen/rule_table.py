"""Reads a table of rules into typed rows, and finds the overloads that each stands for."""

import dataclasses
import difflib
import functools
import types
import typing
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NewType, TypeVar

import yaml
from torchgen.model import NativeFunction

from codegen import torch_schemas

#: C++ that may name an operator's arguments. The compiler checks it.
Expression = NewType("Expression", str)
#: Text in which each `{...}` is an `Expression`.
Message = NewType("Message", str)
#: Python's name for it, such as `float16`.
Dtype = NewType("Dtype", str)


class TableError(ValueError):
    """Its text starts with the file and the line."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    """The fields that every table has. A subclass adds its own, which `load` checks by type."""

    file: Path
    line: int

    ops: list[str]
    why: str
    when: Expression | None = None

    def error(self, text: str) -> TableError:
        return TableError(f"{self.file}:{self.line}: error: {text}")

    def overloads(self) -> dict[str, list[NativeFunction]]:
        """By each of `ops` that this release of torch has."""
        found = {}
        for op in self.ops:
            name = op.removesuffix("?")
            if name in _overloads_by_name():
                found[name] = _overloads_by_name()[name]
            elif not op.endswith("?"):
                hint = _nearest(name, _overloads_by_name())
                raise self.error(f"torch has no operator called '{name}'.{hint}")
        return found


@functools.cache
def _overloads_by_name() -> dict[str, list[NativeFunction]]:
    """`add` has all its overloads and in-place forms, and `add.Tensor` or `mm.default` has one."""
    table = defaultdict(list)
    for f in torch_schemas.load().native_functions:
        table[f.root_name].append(f)
        table[f"{f.func.name.name}.{f.func.name.overload_name or 'default'}"].append(f)
    return dict(table)


def _nearest(word: str, known: Iterable[str]) -> str:
    matches = difflib.get_close_matches(word, list(known), n=1)
    return f" Is '{matches[0]}' meant?" if matches else ""


def _check(value: Any, annotation: Any) -> None:
    """Raises `TypeError` unless `value`, as YAML has read it, is of that type."""
    origin, parameters = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):  # `T | None`, and an absent field is None.
        _check(value, parameters[0])
    elif origin is Literal:
        if value not in parameters:
            raise TypeError(f"{value!r} is not one of {', '.join(parameters)}")
    elif origin is list:
        _check(value, list)
        for item in value:
            _check(item, parameters[0])
    elif origin is dict:
        _check(value, dict)
        for key, item in value.items():
            _check(key, parameters[0])
            _check(item, parameters[1])
    elif annotation is Dtype:
        if value not in torch_schemas.SCALAR_TYPES:
            hint = _nearest(str(value), torch_schemas.SCALAR_TYPES)
            raise TypeError(f"{value!r} is not a dtype.{hint}")
    elif not isinstance(value, getattr(annotation, "__supertype__", annotation)):
        raise TypeError(f"{value!r} is not of type {annotation.__name__}")


AnyRow = TypeVar("AnyRow", bound=Row)


def load(file: Path, row_type: type[AnyRow]) -> list[AnyRow]:
    """Raises `TableError` for a misspelt field, operator or dtype, or a value of the wrong type."""
    text = file.read_bytes()
    try:
        entries, nodes = yaml.safe_load(text), yaml.compose(text)
    except yaml.YAMLError as error:
        raise TableError(f"{file}: error: {error}") from None
    if nodes is None or not isinstance(entries, list):
        raise TableError(f"{file}: error: a table is a list of rows, each starting with '- '")
    return [
        _row(entry, row_type, file, node.start_mark.line + 1)
        for entry, node in zip(entries, nodes.value, strict=True)
    ]


def _row(entry: Any, row_type: type[AnyRow], file: Path, line: int) -> AnyRow:
    place = Row(file=file, line=line, ops=[], why="")
    if not isinstance(entry, dict) or not {"ops", "why"} <= set(entry):
        raise place.error("a row needs `ops` and `why`")
    annotations = typing.get_type_hints(row_type)
    del annotations["file"], annotations["line"]
    for field, value in entry.items():
        if field not in annotations:
            raise place.error(f"there is no field `{field}`.{_nearest(str(field), annotations)}")
        try:
            _check(value, annotations[field])
        except TypeError as error:
            raise place.error(f"in `{field}`, {error}") from None
    if set(entry) <= {"ops", "why", "when"}:
        raise place.error("the row says nothing about its operators")
    row = row_type(file=file, line=line, **entry)
    row.overloads()
    return row
