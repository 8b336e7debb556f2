"""flash-attn in CUDA mode: its own Python runs, and openreg supplies its compiled library.

The same goes for its copy on the Hub, which the package `kernels` downloads.
"""

import functools
import importlib
import importlib.abc
import importlib.util
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import torch

from openreg._simulator.cuda_mode.patches import Patches

_PACKAGE = "flash_attn"
_EXTENSION = "flash_attn_2_cuda"
_ENTRY_POINTS = ("fwd", "varlen_fwd", "bwd", "varlen_bwd", "fwd_kvcache")
_HUB_KERNELS = ("kernels-community/flash-attn", "kernels-community/flash-attn2")
# A Hub kernel's library is named after the kernel and the build, as `_flash_attn2_cuda_7a4e5a7`.
_HUB_LIBRARY = re.compile(r".+\._flash_attn2?_(?P<build>\w+)")
_ORIGIN = "simulated by openreg"
_ADVICE = (
    "openreg runs flash-attn without a GPU or a CUDA compiler, once its Python half is installed:\n"
    "  FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE pip install --no-build-isolation flash-attn"
)


def _is_installed() -> bool:
    return _PACKAGE in sys.modules or importlib.util.find_spec(_PACKAGE) is not None


def _entry_points() -> dict[str, Callable[..., Any]]:
    module = importlib.import_module(f"{__name__}.entry_points")
    return {name: getattr(module, name) for name in _ENTRY_POINTS}


class _Extension(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """It comes first, since a compiled extension could not run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _EXTENSION and _is_installed():
            return ModuleSpec(name, self, origin=_ORIGIN)
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_entry_points())

    def forget(self) -> None:
        if getattr(sys.modules.get(_EXTENSION), "__loader__", None) is self:
            del sys.modules[_EXTENSION]


class _HubLibrary(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Importing the real one fills the namespace of `torch.ops` that has its name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (match := _HUB_LIBRARY.fullmatch(name)) is None:
            return None
        # With a CPU build of torch, `kernels` downloads that build in place of CUDA's.
        if match["build"].startswith("cpu_") and torch.version.cuda is not None:
            return None
        real = PathFinder.find_spec(name, path)
        if real is None or not isinstance(real.loader, ExtensionFileLoader):
            return None
        return ModuleSpec(name, self, origin=_ORIGIN)

    def exec_module(self, module: ModuleType) -> None:
        namespace = getattr(torch.ops, module.__name__.rpartition(".")[2])
        vars(namespace).update(_entry_points())


class _Missing(importlib.abc.MetaPathFinder):
    """It comes last, and adds the advice to the error of an import that is about to fail."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> None:
        if name not in (_PACKAGE, _EXTENSION):
            return
        # `importlib.util.find_spec` only asks, and must get None.
        is_import = sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if is_import and not _is_installed():
            raise ModuleNotFoundError(f"No module named {name!r}. {_ADVICE}", name=name)


def _do_without_the_hub(patches: Patches, module: ModuleType) -> None:
    """The package has the same functions as the Hub's kernel, which is a copy of it."""
    if (download := getattr(module, "get_kernel", None)) is None:
        return  # An older release of Transformers, without the package `kernels`.

    @functools.wraps(download)
    def get_kernel(kernel_name: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return download(kernel_name, *args, **kwargs)
        except (OSError, ValueError) as error:
            if kernel_name not in _HUB_KERNELS:
                raise
            if not _is_installed():
                raise ImportError(f"{error}\n{_ADVICE}", name=_PACKAGE) from error
            problem = f"{kernel_name} could not be fetched, so flash_attn takes its place: {error}"
            warnings.warn(problem, stacklevel=2)
            return importlib.import_module(_PACKAGE)

    patches.set(module, "get_kernel", get_kernel)


def _advise_in_transformers(patches: Patches, module: ModuleType) -> None:
    """It looks for the package without importing it. Older releases keep their own message."""
    name = "_check_and_adjust_attn_implementation"
    if (choose := getattr(module.PreTrainedModel, name, None)) is None:
        return

    @functools.wraps(choose)
    def choose_or_advise(model: Any, attn_implementation: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return choose(model, attn_implementation, *args, **kwargs)
        except ImportError as error:
            if attn_implementation != "flash_attention_2" or _is_installed():
                raise
            raise ImportError(f"{error}\n{_ADVICE}", name=_PACKAGE) from None

    patches.set(module.PreTrainedModel, name, choose_or_advise)


def _remove_finder(finder: Any) -> None:
    if finder in sys.meta_path:
        sys.meta_path.remove(finder)


def install(patches: Patches) -> None:
    extension, hub_library, missing = _Extension(), _HubLibrary(), _Missing()
    sys.meta_path[:] = [extension, hub_library, *sys.meta_path, missing]
    for finder in (extension, hub_library, missing):
        patches.callback(_remove_finder, finder)
    patches.callback(extension.forget)
    for name, change in (
        ("transformers.integrations.hub_kernels", _do_without_the_hub),
        ("transformers.modeling_utils", _advise_in_transformers),
    ):
        patches.when_imported(name, change, must_exist=False)
