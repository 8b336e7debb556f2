"""Lasting changes to torch: `table` lists them, and `patching` makes them.

Each module here that defines `register()` holds some that any backend needs.
"""

import importlib
import pkgutil

_modules = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]


def register() -> None:
    for module in _modules:
        if hasattr(module, "register"):
            module.register()
