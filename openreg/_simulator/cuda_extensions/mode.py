"""What CUDA mode changes for the sake of extensions. The rest is imported when it is needed."""

import importlib
from types import ModuleType
from typing import Any

import torch

from openreg._simulator.cuda_extensions import WITHOUT_WHEEL_CACHES
from openreg._simulator.cuda_mode.patches import Patches


def _module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


def _change_builder(patches: Patches, module: ModuleType) -> None:
    _module("building").change_builder(patches, module)


def install(patches: Patches) -> None:
    patches.when_imported("torch.utils.cpp_extension", _change_builder)
    for name, value in WITHOUT_WHEEL_CACHES.items():
        patches.set_variable(name, value)
    utils = torch.cuda._utils
    real_compiler = utils._get_gpu_rtc_library
    patches.set(utils, "_get_gpu_rtc_library", lambda: _module("nvrtc").Compiler(real_compiler()))
    patches.set(utils, "_get_gpu_runtime_library", lambda: _module("nvrtc").driver)
