"""Keeps `torch.compile` from reusing, from its cache on disk, a graph of an operator's old self.

That cache knows an operator by its name alone, though the graph holds what its fake kernel and its
backward did when they were traced. So each key gets a digest of them, and of all that they can
reach by name as it is at that moment. Where that is in doubt, the digest is new every time.
"""

import dis
import functools
import hashlib
import os
import sys
import sysconfig
import types
import uuid
from collections.abc import Iterator
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef

from openreg._compat.patching import replace

_MOST_OBJECTS = 20_000
_INSTALLED = tuple(os.path.join(sysconfig.get_path(each), "") for each in ("stdlib", "purelib"))

_definitions: dict[str, tuple[object, ...]] = {}  # By operator.


def _installed_as(module_name: str | None) -> str | None:
    """A package's files change together, so one file's time stands for all of its code."""
    if (module := sys.modules.get(module_name or "")) is None:
        return None
    file = getattr(module, "__file__", None)
    if file is None:
        return None if module_name == "__main__" else module_name
    is_installed = file.startswith(_INSTALLED) or module.__name__.startswith(("torch", "openreg."))
    return f"{module_name} {os.stat(file).st_mtime_ns}" if is_installed else None


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _codes_in(each)


def _parts_of_function(function: types.FunctionType) -> list[object]:
    cells = (each for each in function.__closure__ or () if each != types.CellType())
    parts: list[object] = [each.cell_contents for each in cells]
    if installed := _installed_as(function.__globals__.get("__name__")):
        return [installed, function.__qualname__, *parts]
    parts += [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
    for code in _codes_in(function.__code__):
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL":
                parts.append(function.__globals__.get(step.argval))
            elif step.opname == "IMPORT_NAME":
                parts.append(sys.modules.get(step.argval) or uuid.uuid4().hex)
    return parts


def _members(owner: object) -> dict[str, object]:
    skipped = ("__builtins__", "__dict__", "__loader__", "__spec__", "__weakref__", "_abc_impl")
    return {name: value for name, value in vars(owner).items() if name not in skipped}


def _parts_of(value: Any) -> list[object]:
    """What decides how it behaves. The same in every process, and for code that has only moved."""
    match value:
        case types.FunctionType():
            return _parts_of_function(value)
        case types.CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case types.ModuleType():
            return [_installed_as(value.__name__) or _members(value)]
        case type():
            installed = _installed_as(value.__module__)
            return [value.__qualname__, installed or (value.__bases__, _members(value))]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case (
            types.BuiltinFunctionType() | torch._ops.OperatorBase() | torch._ops.OpOverloadPacket()
        ):
            return [getattr(value, "__name__", None)]
        case CustomOpDef():
            return [value._qualname, value._abstract_fn, value._backward_fn]
        case torch.Tensor():
            return [uuid.uuid4().hex]
        case list() | tuple():
            return list(value)
        case dict():
            return [*value, *value.values()]
        case set() | frozenset():
            return sorted(value, key=repr)
    # Many a `repr` has an address, which differs from run to run.
    return [type(value), vars(value) if hasattr(value, "__dict__") else repr(value)]


def digest_of(definition: object) -> str:
    digest, pending = hashlib.sha256(), [definition]
    seen: dict[int, tuple[int, object]] = {}  # It holds them, so that no id comes again.
    while pending:
        value = pending.pop()
        if isinstance(value, str | bytes | int | float | complex | None):
            digest.update(repr(value).encode())
        elif id(value) in seen:
            digest.update(b"again %d" % seen[id(value)][0])
        elif len(seen) == _MOST_OBJECTS:
            return uuid.uuid4().hex
        else:
            seen[id(value)] = len(seen), value
            parts = _parts_of(value)
            digest.update(f"{type(value).__name__} {len(parts)}".encode())
            pending += parts
    return digest.hexdigest()


def note_definition(name: str, *parts: object) -> None:
    _definitions[name] = parts


def _with_digests(make_key: Any) -> Any:
    @functools.wraps(make_key)
    def update_and_make_key(*args: Any, **kwargs: Any) -> Any:
        # All of these entries are in each key, Inductor's own included.
        marked = torch._inductor.config.unsafe_marked_cacheable_functions
        marked.update({name: digest_of(parts) for name, parts in _definitions.items()})
        return make_key(*args, **kwargs)

    return update_and_make_key


replace("torch._functorch._aot_autograd.autograd_cache:autograd_cache_key", _with_digests)
