"""Makes the changes that `table` lists, each once its module has been imported.

A change with no row raises `LookupError`. A missing module raises `ModuleNotFoundError`, and a
missing attribute `AttributeError`, from the import that shows it to be missing. The build pins
torch but no library, whose next release must still import, so there only the table's test fails.
"""

import contextlib
import os
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from openreg._compat.imports import when_imported
from openreg._compat.table import CHANGES, Change

_ROWS = {row.target: row for row in CHANGES}

# The targets that have been changed.
applied: set[str] = set()


def replace(target: str, make: Callable[[Any], object]) -> None:
    """Puts `make(original)` in the target's place. A second call would wrap the first's result."""
    _change(target, lambda owner, name: setattr(owner, name, make(getattr(owner, name))))


def extend(target: str, add: Callable[[Any], object]) -> None:
    """Has `add(registry)` put entries in a target that is a list or a dictionary."""
    _change(target, lambda owner, name: add(getattr(owner, name)))


def is_set(setting: str) -> bool:
    """Whether the environment has that `VARIABLE=word`. A bad word is just another."""
    variable, _, word = setting.partition("=")
    return os.environ.get(variable, "").strip().lower() == word


def applies(row: Change, package: ModuleType) -> bool:
    """Whether the installed release of the target's package needs the change, as things are set."""
    if row.setting and not is_set(row.setting):
        return False
    version = getattr(package, "__version__", "0.0")
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    return row.since <= release and (not row.before or release < row.before)


def resolve(module: ModuleType, attribute: str) -> tuple[Any, str]:
    """The object that has the last name of a dotted `attribute`, and that name."""
    owner = value = module
    for name in attribute.split("."):
        require(value, name)
        owner, value = value, getattr(value, name)
    return owner, name


def require(owner: object, name: str) -> None:
    """Raises if there is no such name. Setting one that torch has dropped would do nothing."""
    if not hasattr(owner, name):
        where = getattr(owner, "__name__", type(owner).__name__)
        raise AttributeError(
            f"openreg has to change {where}.{name}, but the installed release has no such name."
        )


def _change(target: str, edit: Callable[[Any, str], object]) -> None:
    if (row := _ROWS.get(target)) is None:
        raise LookupError(f"A change to {target} needs a row in openreg/_compat/table.py.")
    module_name, _, attribute = target.partition(":")
    package_name = module_name.partition(".")[0]
    is_pinned = package_name in ("torch", "openreg", *sys.stdlib_module_names)

    def change(module: ModuleType) -> None:
        with contextlib.suppress(*(() if is_pinned else (AttributeError,))):
            if not row.only_if or getattr(module, row.only_if)():
                edit(*resolve(module, attribute))
                applied.add(target)

    def watch(package: ModuleType) -> None:
        if applies(row, package):
            when_imported(module_name, change, is_pinned)

    if package_name == "torch":  # Its import may be what is loading the backend.
        watch(torch)
    elif row.since or row.before:
        when_imported(package_name, watch)
    else:
        when_imported(module_name, change, is_pinned)
