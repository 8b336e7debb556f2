"""Changes to other people's modules that can be undone."""

import contextlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from openreg._C import cuda_mode
from openreg._compat.imports import when_imported
from openreg._compat.patching import require

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Rewrite = Callable[[tuple[Any, ...], dict[str, Any]], Arguments]


# Read before the mode can change what torch says of its build.
_IS_CUDA_BUILD = torch._C._has_cuda


class Patches(contextlib.ExitStack):
    """Closing it undoes every change, last first."""

    def set(self, owner: object, name: str, value: object) -> None:
        """Assigns an attribute that exists, though it may be inherited. Raises if it does not."""
        require(owner, name)
        self._assign(owner, name, value)

    def add(self, owner: object, name: str, value: object) -> None:
        """Assigns an attribute that does not exist. Raises if it does."""
        if hasattr(owner, name):
            raise AttributeError(f"openreg has to add {name} to {owner}, which has it already.")
        self._assign(owner, name, value)

    def set_cuda_binding(self, name: str, value: object) -> None:
        """Assigns a name of `torch._C` that only a CUDA build of torch has."""
        if not _IS_CUDA_BUILD and not hasattr(torch._C, name):
            self.add(torch._C, name, value)
        else:
            self.set(torch._C, name, value)

    def _assign(self, owner: object, name: str, value: object) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def set_variable(self, name: str, value: str) -> None:
        """In the environment."""
        if name in os.environ:
            self.callback(os.environ.__setitem__, name, os.environ[name])
        else:
            self.callback(os.environ.pop, name, None)
        os.environ[name] = value

    def rewrite_arguments(self, target: object, rewrite: Rewrite) -> None:
        """See Note [Changing torch's builtins in place]."""
        cuda_mode.rewrite_arguments(target, rewrite)
        self.callback(cuda_mode.rewrite_arguments, target, None)

    def report_cuda(self, descriptor: object) -> None:
        """See Note [Changing torch's builtins in place]."""
        cuda_mode.report_cuda(descriptor, True)
        self.callback(cuda_mode.report_cuda, descriptor, False)

    def when_imported(
        self, name: str, change: Callable[["Patches", ModuleType], None], must_exist: bool = True
    ) -> None:
        """Changes a module that is too slow to import for the purpose, or is not installed."""
        later = self.enter_context(Patches())
        self.callback(when_imported(name, lambda module: change(later, module), must_exist))
