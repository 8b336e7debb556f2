"""`torch.openreg.memory`: the caching allocator's statistics, controls and history."""

from typing import Any

import torch
from torch.types import Device

from openreg import _C
from openreg._device_module._utils import resolve
from openreg._integrations.memory_history.history import (  # noqa: F401  (torch.cuda.memory's names)
    _dump_snapshot,
    _record_memory_history,
    _snapshot,
    memory_snapshot,
)
from openreg._integrations.memory_history.summary import format_summary
from openreg._integrations.sharing import storages as _sharing

__all__ = [
    "empty_cache",
    "get_per_process_memory_fraction",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
]


def memory_stats(device: Device = None) -> dict[str, Any]:
    """The statistics of `torch.cuda.memory_stats`. Empty until a device has been used."""
    return torch.accelerator.memory_stats(resolve(device)) if _C.is_initialized() else {}


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """A table of `memory_stats`. If `abbreviated`, without the rows for small and large blocks."""
    index = resolve(device)
    return format_summary(index, memory_stats(index), abbreviated)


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
    _sharing.close_spawned()
    _C.empty_cache()


def get_per_process_memory_fraction(device: Device = None) -> float:
    """The share of a device's capacity that the cache may reserve."""
    return _C.memory_fraction(resolve(device))


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Makes allocations past a share of a device's capacity, from 0 to 1, run out of memory."""
    _C.set_memory_fraction(resolve(device), fraction)
