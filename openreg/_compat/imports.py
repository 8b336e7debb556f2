"""Acting on a module without paying for its import."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def when_imported(name: str, notify: Callable[[ModuleType], None]) -> Callable[[], None]:
    """Calls `notify(module)` now, or once the module has run. The result stops the watch."""
    watcher = _ImportWatcher(name, notify)
    module = sys.modules.get(name)
    spec: Any = getattr(module, "__spec__", None)
    is_running = getattr(spec, "_initializing", False)
    if module is None or is_running:
        sys.meta_path.insert(0, watcher)
    else:
        notify(module)
    if is_running:  # It is what is importing torch, and has defined nothing yet.
        watcher.await_end(spec)
    return watcher.stop


class _ImportWatcher:
    """A finder for `sys.meta_path` that calls `notify(module)` once that module has run."""

    def __init__(self, name: str, notify: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._notify = notify
        self._searching = False

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def await_end(self, spec: Any) -> None:
        """For an import that is past the finders. Its only sign of ending is this attribute."""

        def assign(_: object, attribute: str, value: object) -> None:
            object.__setattr__(spec, attribute, value)
            if attribute == "_initializing" and not value:
                spec.__class__ = original
                # A module that failed is no longer listed.
                if self in sys.meta_path and self._name in sys.modules:
                    self._notify(sys.modules[self._name])

        original = type(spec)
        spec.__class__ = type(original.__name__, (original,), {"__setattr__": assign})

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None:
            loader: Any = spec.loader

            def execute(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                self._notify(module)

            loader.exec_module = execute
        return spec
