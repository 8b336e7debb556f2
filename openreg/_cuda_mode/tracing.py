"""Tracing, which copies a tensor's reported device to a fake tensor that C++ takes at its word."""

from types import ModuleType

import torch

from openreg._cuda_mode.devices import to_openreg
from openreg._cuda_mode.patches import Patches


def _change_fake_tensors(patches: Patches, module: ModuleType) -> None:
    """Autograd would ask NVIDIA's driver for a fake CUDA tensor's stream, and abort."""
    normalize = module.FakeTensor._normalize_fake_device

    def normalize_to_openreg(device: torch.device) -> object:
        return normalize(to_openreg(device))

    patches.set(module.FakeTensor, "_normalize_fake_device", staticmethod(normalize_to_openreg))


def _change_compiler(patches: Patches, module: ModuleType) -> None:
    """Compiled code would see openreg where the rest sees CUDA, so `torch.compile` runs eagerly."""
    patches.set(module, "_stance", module.DynamoStance("force_eager"))


def install(patches: Patches) -> None:
    patches.when_imported("torch._subclasses.fake_tensor", _change_fake_tensors)
    patches.when_imported("torch._dynamo.eval_frame", _change_compiler)
