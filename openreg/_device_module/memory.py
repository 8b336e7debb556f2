"""`torch.openreg.memory`: the caching allocator's statistics and controls."""

from collections.abc import Callable
from typing import Any

import torch
from torch.types import Device

from openreg import _C
from openreg._device_module._utils import resolve

# `empty_cache` calls these first, so that an optional part can let go of memory that it holds.
_before_emptying: list[Callable[[], None]] = []
# Each gives an optional part's statistics for a device.
_more_stats: list[Callable[[int], dict[str, int]]] = []


def memory_stats(device: Device = None) -> dict[str, Any]:
    """The statistics of `torch.cuda.memory_stats`. Empty until a device has been used."""
    if not _C.is_initialized():
        return {}
    stats = torch.accelerator.memory_stats(resolve(device))
    stats.setdefault("num_oom_rejections", 0)
    for more in _more_stats:
        stats.update(more(resolve(device)))
    return stats


def memory_allocated(device: Device = None) -> int:
    """The bytes that live tensors occupy."""
    return int(memory_stats(device).get("allocated_bytes.all.current", 0))


def max_memory_allocated(device: Device = None) -> int:
    """The peak of `memory_allocated` since `reset_peak_memory_stats`."""
    return int(memory_stats(device).get("allocated_bytes.all.peak", 0))


def memory_reserved(device: Device = None) -> int:
    """The bytes that the cache holds from the driver, in use or not."""
    return int(memory_stats(device).get("reserved_bytes.all.current", 0))


def max_memory_reserved(device: Device = None) -> int:
    """The peak of `memory_reserved` since `reset_peak_memory_stats`."""
    return int(memory_stats(device).get("reserved_bytes.all.peak", 0))


def reset_peak_memory_stats(device: Device = None) -> None:
    """Sets each peak to its current value."""
    torch.accelerator.reset_peak_memory_stats(resolve(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    """Zeroes the running totals, such as `allocated`, `freed` and `num_ooms`."""
    torch.accelerator.reset_accumulated_memory_stats(resolve(device))


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """A device's free and total bytes. What the cache holds is not free."""
    return torch.accelerator.get_memory_info(resolve(device))


def empty_cache() -> None:
    """Returns the unused memory of every device's cache to the driver."""
    for release in _before_emptying:
        release()
    _C.empty_cache()


def get_per_process_memory_fraction(device: Device = None) -> float:
    """The share of a device's capacity that the cache may reserve."""
    return _C.memory_fraction(resolve(device))


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Makes allocations past a share of a device's capacity, from 0 to 1, run out of memory."""
    _C.set_memory_fraction(resolve(device), fraction)
