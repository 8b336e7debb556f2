"""Finds what openreg changes in other packages, and prints it as JSON. Run by test_table.py.

With `before`, the targets' modules are imported before the backend loads, and the scan also sees
plain values that are rebound. With `after`, each change has to wait for its module.
"""

import dataclasses
import functools
import importlib
import importlib.util
import json
import logging
import pkgutil
import runpy
import sys
from pathlib import Path
from types import FunctionType, ModuleType

import torch

PACKAGE = Path(importlib.util.find_spec("openreg").origin).parent
PARTS = runpy.run_path(PACKAGE / "_build.py")["PARTS"]
ALL_ROWS = runpy.run_path(PACKAGE / "_compat" / "table.py")["CHANGES"]
ROWS = [row for row in ALL_ROWS if row.part in PARTS]


def package_of(name):
    return name.partition(":")[0].partition(".")[0]


SCANNED = {"logging", *(package_of(row.target) for row in ROWS)} - {"openreg"}


def import_targets():
    """Returns the size of each target that is a dictionary."""
    importlib.import_module("torch._inductor.compile_fx")
    sizes = {}
    for row in ROWS:
        module, _, attribute = row.target.partition(":")
        if package_of(module) in SCANNED and importlib.util.find_spec(package_of(module)):
            value = importlib.import_module(module)
            for name in attribute.split("."):
                value = getattr(value, name, None)
            if isinstance(value, dict):
                sizes[row.target] = len(value)
    return sizes


def use_the_backend():
    """Reaches the changes that wait for the first use of their part."""
    import openreg

    for module in pkgutil.iter_modules(openreg.__path__):
        if module.name in PARTS:
            importlib.import_module(f"openreg.{module.name}")
    if "inductor" in PARTS:
        torch.openreg._inductor_backend_init()
    if "distributed" in PARTS:
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("occl", store=store, rank=0, world_size=1)
        torch.distributed.destroy_process_group()


def places():
    """The value of each name in the scanned modules, in their classes and in the loggers."""
    owners = {f"logging:{name}.": each for name, each in logging.root.manager.loggerDict.items()}
    for name, module in list(sys.modules.items()):
        if package_of(name) in SCANNED and name.split(".")[:2] != ["torch", "openreg"]:
            owners[f"{name}:"] = module
            for value in list(vars(module).values()):
                if issubclass(type(value), type) and package_of(str(value.__module__)) in SCANNED:
                    owners[f"{value.__module__}:{value.__qualname__}."] = value
    return {
        prefix + name: value
        for prefix, owner in owners.items()
        for name, value in list(vars(owner).items())
        if not issubclass(type(value), ModuleType)
    }


def our_code_in(value, depth=3):
    """The ids of our functions, classes and objects that `value` is, wraps or holds."""
    kind = type(value)
    if kind is FunctionType:
        return {id(value)} if value.__code__.co_filename.startswith(f"{PACKAGE}/") else set()
    if package_of(str((value if issubclass(kind, type) else kind).__module__)) == "openreg":
        return {id(value)}
    if issubclass(kind, dict):
        inside = list(dict.values(value))
    elif issubclass(kind, list | tuple | set):
        inside = list(value)
    elif dataclasses.is_dataclass(kind):
        inside = [getattr(value, field.name, None) for field in dataclasses.fields(kind)]
    elif kind in (staticmethod, classmethod):
        inside = [value.__func__]
    elif kind in (functools.partial, functools.cached_property):
        inside = [value.func]
    else:
        inside = [value.fget] if kind is property else []
    return set().union(*(our_code_in(each, depth - 1) for each in inside if depth))


def main(order, planted):
    before, sizes = {}, {}
    if order == "before":
        sizes = import_targets()
        before = places()
    use_the_backend()
    import_targets()
    exec(compile(planted, PACKAGE / "planted.py", "exec"), {"torch": torch})

    from openreg._compat import patching

    rows, allowed = {}, set()
    for row in ROWS:
        module, _, attribute = row.target.partition(":")
        if module not in sys.modules:
            rows[row.target] = "not installed"
        elif not patching.applies(row, sys.modules[package_of(module)]):
            rows[row.target] = "not needed"
        elif row.only_if and not getattr(sys.modules[module], row.only_if)():
            rows[row.target] = "not installed"
        else:
            value = getattr(*patching.resolve(sys.modules[module], attribute))
            allowed |= our_code_in(value)
            # A registry may gain only torch's own objects, or none until a program defines some.
            has_grown = isinstance(value, dict) and (len(value) or None) != sizes.get(row.target, 0)
            is_applied = row.target in patching.applied and (our_code_in(value) or has_grown)
            rows[row.target] = "applied" if is_applied else "not applied"

    def is_stray(place, value):
        if ours := our_code_in(value):
            return not ours <= allowed
        old = before.get(place)
        return old is not None and old is not value  # torch fills in some names on first use.

    strays = [place for place, value in places().items() if is_stray(place, value)]
    print(json.dumps({"rows": rows, "applied": sorted(patching.applied), "strays": strays}))


if __name__ == "__main__":
    main(*sys.argv[1:])
