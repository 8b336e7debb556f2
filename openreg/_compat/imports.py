"""Acting on a module without paying for its import."""

import importlib.util
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Notify = Callable[[ModuleType], None]

# By module, in the order of the calls. The keys tell two watches with one function apart.
_waiting: dict[str, dict[object, Notify]] = {}


def when_imported(name: str, notify: Notify, must_exist: bool = True) -> Callable[[], None]:
    """Calls `notify(module)` now, or once the module has run. The result stops the watch.

    If it `must_exist` and the top-level package has no such module, this raises
    `ModuleNotFoundError`, or else that package's import does. One not installed is no error.
    """
    module = sys.modules.get(name)
    spec: Any = getattr(module, "__spec__", None)
    is_running = getattr(spec, "_initializing", False)
    if module is not None and not is_running:
        notify(module)
        return lambda: None

    key = object()
    package = name.partition(".")[0]
    if is_running:  # It is what is importing torch, and has defined nothing yet.
        _await_end(name, spec)
    elif must_exist and package in sys.modules:
        _require_module(sys.modules[package], name)
    elif must_exist and package != name:
        _waiting.setdefault(package, {})[key] = lambda found: _require_module(found, name)
    _waiting.setdefault(name, {})[key] = notify
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)

    def stop() -> None:
        for each in (package, name):
            _waiting.get(each, {}).pop(key, None)

    return stop


def _require_module(package: ModuleType, name: str) -> None:
    """Looks for its file, since `importlib.util.find_spec` would import the packages above it."""
    between = name.split(".")[1:-1]
    roots = getattr(package, "__path__", ())  # Empty for a program's own file of that name.
    finders = (pkgutil.get_importer(os.path.join(root, *between)) for root in roots)
    if roots and not any(finder and finder.find_spec(name) for finder in finders):
        raise ModuleNotFoundError(
            f"openreg has to change {name}, but the installed release has no such module.",
            name=name,
        )


def _notify_all(name: str, module: ModuleType) -> None:
    """If one raises, the import fails, and all go on waiting for the next attempt."""
    waiting = _waiting.get(name, {})
    due = dict(waiting)
    for notify in due.values():
        notify(module)
    for key in due:
        waiting.pop(key, None)


def _await_end(name: str, spec: Any) -> None:
    """For an import that is past the finders. Its only sign of ending is this attribute."""

    def assign(_: object, attribute: str, value: object) -> None:
        object.__setattr__(spec, attribute, value)
        if attribute == "_initializing" and not value:
            spec.__class__ = original
            if name in sys.modules:  # A module that failed is no longer listed.
                _notify_all(name, sys.modules[name])

    original = type(spec)
    if "__setattr__" not in vars(original):  # Otherwise an earlier watch has seen to it.
        spec.__class__ = type(original.__name__, (original,), {"__setattr__": assign})


class _Finder:
    """For `sys.meta_path`. The others find the module, and this follows its loading."""

    _searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not _waiting.get(name) or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:  # A bare folder has nothing to run.
            loader: Any = spec.loader

            def execute(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                _notify_all(name, module)

            loader.exec_module = execute
        return spec


_finder = _Finder()
