"""flash-attn in CUDA mode: its own Python runs, and openreg supplies `flash_attn_2_cuda`."""

import functools
import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from openreg._simulator.cuda_mode.patches import Patches

_PACKAGE = "flash_attn"
_EXTENSION = "flash_attn_2_cuda"
_ENTRY_POINTS = ("fwd", "varlen_fwd", "bwd", "varlen_bwd", "fwd_kvcache")
_HUB_KERNELS = ("kernels-community/flash-attn", "kernels-community/flash-attn2")
_ADVICE = (
    "openreg runs flash-attn without a GPU or a CUDA compiler, once its Python half is installed:\n"
    "  FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE pip install --no-build-isolation flash-attn"
)


def _is_installed() -> bool:
    return _PACKAGE in sys.modules or importlib.util.find_spec(_PACKAGE) is not None


class _Extension(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """It comes first, since a compiled extension could not run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _EXTENSION and _is_installed():
            return ModuleSpec(name, self, origin="simulated by openreg")
        return None

    def exec_module(self, module: ModuleType) -> None:
        entry_points = importlib.import_module(f"{__name__}.entry_points")
        vars(module).update({name: getattr(entry_points, name) for name in _ENTRY_POINTS})

    def forget(self) -> None:
        if getattr(sys.modules.get(_EXTENSION), "__loader__", None) is self:
            del sys.modules[_EXTENSION]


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


def _supply_hub_kernel(patches: Patches, module: ModuleType) -> None:
    """Transformers would download a build for a GPU."""
    if (download := getattr(module, "get_kernel", None)) is None:
        return  # An older release, without the package `kernels`.

    @functools.wraps(download)
    def get_kernel(kernel_name: str, *args: Any, **kwargs: Any) -> Any:
        if kernel_name in _HUB_KERNELS:
            return importlib.import_module(f"{__name__}.hub_kernel")
        return download(kernel_name, *args, **kwargs)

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
    extension, missing = _Extension(), _Missing()
    sys.meta_path.insert(0, extension)
    sys.meta_path.append(missing)
    patches.callback(_remove_finder, extension)
    patches.callback(_remove_finder, missing)
    patches.callback(extension.forget)
    for name, change in (
        ("transformers.integrations.hub_kernels", _supply_hub_kernel),
        ("transformers.modeling_utils", _advise_in_transformers),
    ):
        patches.when_imported(name, change, must_exist=False)
