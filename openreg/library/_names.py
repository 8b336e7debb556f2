"""The name of an operator that was given none."""

import inspect
import keyword
import os
import re
from collections.abc import Callable

import torch

NO_SOURCE = "openreg_ops"
# An operator in one of these would pass for torch's own.
_TAKEN = frozenset({"aten", "prim", "prims", "higher_order", "inductor", "openreg"})

_sources: dict[str, str | None] = {}


def default_name(function: Callable[..., object]) -> str:
    """`<file stem>::<function>`. Refuses to take the name of another file's operator."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    source = code.co_filename if code and _is_source(code.co_filename) else None
    namespace = os.path.splitext(os.path.basename(source))[0] if source else NO_SOURCE
    namespace = _identifier(namespace)
    if namespace in _TAKEN or _is_attribute(torch.ops, namespace):
        namespace += "_"
    short = _identifier(getattr(function, "__name__", type(function).__name__))
    if _is_attribute(getattr(torch.ops, namespace), short):
        short += "_op"
    name = f"{namespace}::{short}"
    # torch would replace the earlier operator, and its callers would run this one.
    if _sources.setdefault(name, source) != source:
        raise ValueError(f"{_sources[name]} has already defined {name}. Pass another `name`.")
    return name


def _is_source(path: str) -> bool:
    # A notebook's cells have files whose names change from run to run.
    return not path.startswith("<") and "ipykernel_" not in path


def _identifier(text: str) -> str:
    """Valid in a schema, and in the Python code that the compiler writes."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII)
    name = name.strip("_") if name.startswith("__") else name
    if not name or name[0].isdigit():
        name = f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def _is_attribute(holder: object, name: str) -> bool:
    """Whether `name` means something other than a namespace or an operator there."""
    found = inspect.getattr_static(holder, name, None)
    return found is not None and not isinstance(
        found, torch._ops._OpNamespace | torch._ops.OpOverloadPacket
    )
