"""bitsandbytes in CUDA mode: its Python for CUDA runs, and openreg supplies its native library.

So its allocations, its refusals and its choice between kernels are those that it makes on the card.
"""

import importlib
from types import ModuleType
from typing import Any

from openreg._simulator.cuda_mode import prebuilt
from openreg._simulator.cuda_mode.patches import Patches


def _change_library(patches: Patches, module: ModuleType) -> None:
    """The library also has the CPU's kernels, which stay."""
    find = importlib.import_module(f"{__name__}.functions").find
    wrapper: Any = type(module.lib)
    find_native = wrapper.__getattr__

    def find_function(library: object, name: str) -> Any:
        return find(name) or find_native(library, name)

    patches.set(wrapper, "__getattr__", find_function)
    prebuilt.simulated.append(module.lib)
    patches.callback(prebuilt.simulated.remove, module.lib)


def _register_cuda_kernels(patches: Patches, package: ModuleType) -> None:
    """If it was imported before the mode began, it saw no GPU and left them out."""
    if hasattr(package, "_ops"):
        importlib.import_module("bitsandbytes.backends.cuda.ops")


def install(patches: Patches) -> None:
    patches.when_imported("bitsandbytes.cextension", _change_library, must_exist=False)
    patches.when_imported("bitsandbytes", _register_cuda_kernels)
