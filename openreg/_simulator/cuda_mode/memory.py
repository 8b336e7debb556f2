"""The allocator's statistics and controls that only `torch.cuda` has, or is stricter with."""

from collections.abc import Callable
from typing import Any

import torch
from torch.types import Device

from openreg import _device_module
from openreg._C import cuda_runtime
from openreg._simulator.cuda_mode.patches import Patches

_oom_observers: list[Callable[..., object]] = []


def _tell_observers(*facts: int) -> None:
    for observer in _oom_observers:
        observer(*facts)


def attach_oom_observer(observer: Callable[..., object]) -> None:
    _oom_observers.append(observer)
    cuda_runtime.set_oom_observer(_tell_observers)


def nested_stats(device: Device = None) -> dict[Any, Any]:
    nested: dict[Any, Any] = {"reserved_bytes_by_private_pools": {}}
    for name, value in _device_module.memory_stats(device).items():
        *path, last = name.split(".")
        level = nested
        for key in path:
            is_pool = key[0].isdigit()
            level = level.setdefault(tuple(map(int, key.split("_"))) if is_pool else key, {})
        level[last] = value
    return nested


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    _device_module.set_per_process_memory_fraction(fraction, device)


def install(patches: Patches) -> None:
    for module in (torch.cuda, torch.cuda.memory):
        patches.set(module, "set_per_process_memory_fraction", set_per_process_memory_fraction)
    patches.set_cuda_binding("_host_emptyCache", lambda: torch._C._accelerator_emptyHostCache())  # noqa: PLW0108
    patches.callback(_oom_observers.clear)
    patches.callback(cuda_runtime.set_oom_observer, None)
