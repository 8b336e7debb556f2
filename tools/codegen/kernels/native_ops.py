"""Reads the list of native operators, and checks it against PyTorch's definitions."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from torchgen.gen import get_grouped_native_functions
from torchgen.model import NativeFunction, NativeFunctionsGroup

from codegen import torch_schemas

_DTYPE_GROUPS = {
    "integer": ("uint8", "int8", "int16", "int32", "int64"),
    "floating": ("float16", "bfloat16", "float32", "float64"),
    "complex": ("complex64", "complex128"),
}
_NULL = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class NativeOp:
    """One line of the list."""

    function: NativeFunction
    #: Set if the line is in the `structured` section.
    group: NativeFunctionsGroup | None
    #: The `c10::ScalarType` enumerators that the kernel takes; None if it takes any.
    dtypes: tuple[str, ...] | None
    #: Whether the functional variant first tries a function that needs no `meta`.
    has_shortcut: bool = False

    @property
    def variants(self) -> list[NativeFunction]:
        """Every overload that this line registers."""
        return list(self.group.functions()) if self.group else [self.function]


class ListError(Exception):
    """A mistake in the list, worded like a compiler's error so that editors can jump to it."""


class _LineError(Exception):
    def __init__(self, node: yaml.Node, message: str) -> None:
        super().__init__(message)
        self.line = _line(node)


def read(path: Path) -> list[NativeOp]:
    """Returns the operators that `path` lists, in order. Raises `ListError` on any mistake."""
    try:
        data = path.read_bytes()  # PyYAML finds the encoding from the byte order mark.
        # Nodes, unlike loaded values, keep their line numbers and their duplicate keys.
        return list(_operators(yaml.compose(data, Loader=yaml.SafeLoader)))
    except OSError as error:
        raise ListError(f"{path}: error: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        message = f"{error.reason}; save the file as UTF-8 text"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = f"malformed YAML: {error.problem}"
        if error.context and error.context_mark:
            message += f" ({error.context} on line {error.context_mark.line + 1})"
    except _LineError as error:
        line, message = error.line, str(error)
    raise ListError(f"{path}:{line}: error: {message}")


def defined_in(sources: Iterable[Path]) -> list[NativeOp]:
    """The structured operators for which `sources` have a `TORCH_IMPL_FUNC`, listed or not."""
    text = "".join(source.read_text(encoding="utf-8") for source in sources)
    names = set(re.findall(r"\bTORCH_IMPL_FUNC\(\s*(\w+)\s*\)", text))
    groups = {group.out.func.name.unambiguous_name(): group for group in _definitions()[1].values()}
    return [NativeOp(groups[name].out, groups[name], None) for name in sorted(names & set(groups))]


@functools.cache
def _definitions() -> tuple[dict[str, NativeFunction], dict[str, NativeFunctionsGroup]]:
    """Every overload, and the group of every structured one, by name."""
    functions = torch_schemas.load().native_functions
    groups = {
        str(f.func.name): group
        for group in get_grouped_native_functions(functions)
        if isinstance(group, NativeFunctionsGroup) and group.structured
        for f in group.functions()
    }
    return {str(f.func.name): f for f in functions}, groups


def _operators(root: yaml.Node | None) -> Iterator[NativeOp]:
    by_name, groups = _definitions()
    listed: dict[str, yaml.Node] = {}
    for section, entries in _mapping(root, "section", ("structured", "unstructured")).items():
        for entry in _sequence(entries, "a list of operators, one `- name` to a line"):
            node, given = _split_entry(entry)
            if section == "structured":
                options = _mapping(given, "option", ("dtypes", "shortcut"))
                group = _structured_group(node, by_name, groups)
                op = NativeOp(group.out, group, _dtypes(options), _flag(options.get("shortcut")))
            else:
                options = _mapping(given, "option", ("dtypes",))
                op = NativeOp(by_name[_choice(node, "operator", by_name)], None, _dtypes(options))
            for name in (str(f.func.name) for f in (op.function, *op.variants)):
                if (first := listed.setdefault(name, entry)) is not entry:
                    message = f"duplicate operator: line {_line(first)} already registers '{name}'"
                    raise _LineError(node, message)
            yield op


def _split_entry(entry: yaml.Node) -> tuple[yaml.Node, yaml.Node | None]:
    """The name and the options of `- name` or `- name: {options}`."""
    if isinstance(entry, yaml.ScalarNode):
        return entry, None
    if isinstance(entry, yaml.MappingNode) and len(entry.value) == 1:
        name, options = entry.value[0]
        return name, options
    raise _LineError(entry, "expected `- name` or `- name: {dtypes: [...]}`")


def _structured_group(
    node: yaml.Node, functions: Collection[str], groups: dict[str, NativeFunctionsGroup]
) -> NativeFunctionsGroup:
    outs = {str(group.out.func.name) for group in groups.values()}
    name = _text(node, "an operator")
    if name in groups and name not in outs:
        out = groups[name].out.func.name
        raise _LineError(node, f"'{name}' is made from its out= variant; list '{out}' instead")
    if name in functions and name not in groups:
        raise _LineError(
            node,
            f"'{name}' is not structured in PyTorch; list it under `unstructured` "
            f"(the nearest structured operator is '{_nearest(name, outs)}')",
        )
    return groups[_choice(node, "operator", outs)]


def _flag(node: yaml.Node | None) -> bool:
    if node is None:
        return False
    value = yaml.SafeLoader.bool_values.get(_text(node, "true or false").lower())
    if value is None:
        raise _LineError(node, "expected true or false")
    return bool(value)


def _dtypes(options: dict[str, yaml.Node]) -> tuple[str, ...] | None:
    node = options.get("dtypes")
    if node is None:
        return None
    items = _sequence(node, "a list of dtypes, such as [float32, integer]")
    if not items:
        raise _LineError(node, "`dtypes` is empty; leave it out if the kernel takes any dtype")
    names = [
        _choice(item, "dtype", [*torch_schemas.SCALAR_TYPES, *_DTYPE_GROUPS]) for item in items
    ]
    return tuple(
        torch_schemas.SCALAR_TYPES[d] for name in names for d in _DTYPE_GROUPS.get(name, (name,))
    )


def _mapping(node: yaml.Node | None, what: str, keys: Collection[str]) -> dict[str, yaml.Node]:
    if node is None or node.tag == _NULL:
        return {}
    if not isinstance(node, yaml.MappingNode):
        raise _LineError(node, f"expected the {what} " + " or ".join(f"`{key}:`" for key in keys))
    values: dict[str, yaml.Node] = {}
    for key, value in node.value:
        name = _choice(key, what, keys)
        if name in values:
            raise _LineError(key, f"duplicate {what} '{name}'")
        values[name] = value
    return values


def _sequence(node: yaml.Node, expected: str) -> list[yaml.Node]:
    if node.tag == _NULL:
        return []
    if not isinstance(node, yaml.SequenceNode):
        raise _LineError(node, f"expected {expected}")
    return list(node.value)


def _text(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode) or not node.value:
        raise _LineError(node, f"expected the name of {what}")
    return str(node.value)


def _choice(node: yaml.Node, what: str, valid: Collection[str]) -> str:
    name = _text(node, f"one {what}")
    if name not in valid:
        raise _LineError(node, f"unknown {what} {name!r}; did you mean '{_nearest(name, valid)}'?")
    return name


def _nearest(name: str, valid: Collection[str]) -> str:
    by_lower_case = {candidate.lower(): candidate for candidate in sorted(valid)}
    wanted = name.lower().removeprefix("aten::").removeprefix("torch.")
    overloads = [candidate for candidate in by_lower_case if candidate.split(".")[0] == wanted]
    (nearest,) = difflib.get_close_matches(wanted, overloads or by_lower_case, n=1, cutoff=0)
    return by_lower_case[nearest]


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
