"""Changes to other people's modules that can be undone."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from openreg._C import cuda_mode

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Rewrite = Callable[[tuple[Any, ...], dict[str, Any]], Arguments]


class Patches(contextlib.ExitStack):
    """Closing it undoes every change, last first."""

    def set(self, owner: object, name: str, value: object) -> None:
        """Assigns an attribute, which may be inherited or absent until now."""
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def rewrite_arguments(self, target: object, rewrite: Rewrite) -> None:
        """See Note [Changing torch's builtins in place]."""
        cuda_mode.rewrite_arguments(target, rewrite)
        self.callback(cuda_mode.rewrite_arguments, target, None)

    def report_cuda(self, descriptor: object) -> None:
        """See Note [Changing torch's builtins in place]."""
        cuda_mode.report_cuda(descriptor, True)
        self.callback(cuda_mode.report_cuda, descriptor, False)

    def when_imported(self, name: str, change: Callable[["Patches", ModuleType], None]) -> None:
        """Changes a module that is too slow to import for the purpose, or is not installed."""
        later = self.enter_context(Patches())
        if name in sys.modules:
            change(later, sys.modules[name])
            return
        watcher = _ImportWatcher(name, lambda module: change(later, module))
        sys.meta_path.insert(0, watcher)
        self.callback(watcher.stop)


class _ImportWatcher:
    """A finder for `sys.meta_path` that calls `notify(module)` once that module has run."""

    def __init__(self, name: str, notify: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._notify = notify
        self._searching = False

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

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
