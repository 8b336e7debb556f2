"""Clear errors for code that only a real GPU can run."""

from types import ModuleType
from typing import NoReturn

import torch

from openreg._build import PARTS
from openreg._simulator.cuda_mode.patches import Patches


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(
        f"{what} need a real GPU. openreg's CUDA mode runs torch's operators, not GPU code. "
        "Use the library's plain PyTorch path, or skip this."
    )


def _refuse_triton(*args: object, **kwargs: object) -> NoReturn:
    _refuse("Triton kernels")


def _refuse_extension(*args: object, **kwargs: object) -> NoReturn:
    _refuse("CUDA extensions")


def _no_array_interface(tensor: torch.Tensor) -> NoReturn:
    # An `AttributeError`, because libraries probe for it with `hasattr`.
    raise AttributeError("__cuda_array_interface__ needs a real GPU, not openreg's CUDA mode")


def _change_triton_driver(patches: Patches, module: ModuleType) -> None:
    """Launching, compiling and tuning all begin by asking for the active driver."""
    if "triton" in PARTS:  # It is chosen anew, in case a real GPU's was active.
        patches.set(module.driver, "_default", None)
        patches.set(module.driver, "_active", None)
    else:
        patches.set(type(module.driver), "active", property(_refuse_triton))


def _change_extension_builder(patches: Patches, module: ModuleType) -> None:
    """Every build with CUDA sources looks for the toolkit through this."""
    patches.set(module, "_join_cuda_home", _refuse_extension)


def install(patches: Patches) -> None:
    patches.when_imported("triton.runtime.driver", _change_triton_driver)
    if "cuda_extensions" in PARTS:
        from openreg._simulator.cuda_extensions import mode

        mode.install(patches)
    else:
        patches.when_imported("torch.utils.cpp_extension", _change_extension_builder)
    patches.set(torch.Tensor, "__cuda_array_interface__", property(_no_array_interface))
