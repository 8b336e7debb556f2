"""Helpers of the device module. torch looks for `_utils._get_device_index` by that name."""

import operator
from types import ModuleType
from typing import Any, SupportsIndex

import torch
from torch.types import Device

from openreg import _C

# The names that the device goes by. An alias may be added.
DEVICE_TYPES: tuple[str, ...] = ("openreg",)


def _get_device_index(device: Device, optional: bool = False, allow_cpu: bool = False) -> int:
    """The index that `device` names, unchecked. The CPU's is -1.

    With `optional`, whatever has no index stands for the current device, as it does on CUDA.
    """
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if allow_cpu and device.type == "cpu":
            return -1
        if device.type not in DEVICE_TYPES:
            name = "an openreg" if len(DEVICE_TYPES) == 1 else f"a {DEVICE_TYPES[-1]}"
            raise ValueError(f"Expected {name} device, but got: {device}")
    # A `torch.openreg.device` context has `idx`.
    index = device.index if isinstance(device, torch.device) else getattr(device, "idx", device)
    if isinstance(index, SupportsIndex) or (index is not None and not optional):
        return operator.index(index)
    if not optional:
        raise ValueError(
            f"Expected a torch.device with a specified index or an integer, but got: {device}"
        )
    return _C.current_device()


def resolve(device: Device) -> int:
    """The index of an existing device, by default the current one. Initializes."""
    return _C.resolve_device(_get_device_index(device, optional=True))


def publish(module: ModuleType, *values: Any) -> None:
    """Adds each value to `module` under its own name, and to `__all__` if that is public."""
    named = {value.__name__.rpartition(".")[2]: value for value in values}
    public = [name for name in named if not name.startswith("_")]
    vars(module).update(named, __all__=sorted({*vars(module).get("__all__", ()), *public}))


def defined_in(*modules: ModuleType) -> list[Any]:
    """The public functions and classes of `modules`, less those that they only import."""
    homes = [module.__name__ for module in modules]
    values = [value for each in modules for name, value in vars(each).items() if name[0] != "_"]
    return [value for value in values if getattr(value, "__module__", None) in homes]
