"""The allocator's controls that only `torch.cuda` has, such as `MemPool`, or is stricter with."""

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.types import Device

from openreg import _device_module
from openreg._C import cuda_runtime
from openreg._device_module._utils import new_pool_id, resolve
from openreg._simulator.cuda_mode.patches import Patches

_by_address: dict[int, torch.UntypedStorage] = {}


class MemPool:
    """Memory that is kept apart from the cache's, and reserved for as long as this lives."""

    def __init__(
        self, allocator: object = None, use_on_oom: bool = False, no_split: bool = False
    ) -> None:
        if allocator is not None or use_on_oom or no_split:
            raise NotImplementedError("A MemPool takes no options in openreg's CUDA mode")
        self.id = new_pool_id()
        self.allocator = None
        self._device = resolve(None)
        cuda_runtime.retain_pool(self._device, self.id)
        weakref.finalize(self, cuda_runtime.release_pool, self._device, self.id).atexit = False

    def use_count(self) -> int:
        return cuda_runtime.pool_users(self._device, self.id)

    def snapshot(self, include_traces: bool = True) -> list[dict[str, Any]]:
        segments = torch.cuda.memory_snapshot()
        return [each for each in segments if tuple(each["segment_pool_id"]) == self.id]


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: Device = None) -> Iterator[None]:
    """A context in which this thread allocates from `pool`."""
    index = resolve(device)
    cuda_runtime.retain_pool(index, pool.id)
    previous = cuda_runtime.route_thread(index, pool.id)
    try:
        yield
    finally:
        cuda_runtime.route_thread(index, previous)
        cuda_runtime.release_pool(index, pool.id)


def caching_allocator_alloc(size: int, device: Device = None, stream: Any = None) -> int:
    if size < 0:
        raise ValueError(f"Invalid memory size: {size}")
    with _device_module.device(resolve(device)), _device_module.stream(stream):
        storage = torch.UntypedStorage(size, device="openreg")
    _by_address[storage.data_ptr()] = storage
    return storage.data_ptr()


def caching_allocator_delete(mem_ptr: int) -> None:
    if _by_address.pop(mem_ptr, None) is None and mem_ptr != 0:
        raise RuntimeError(f"invalid device pointer: {mem_ptr:#x}")


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    _device_module.set_per_process_memory_fraction(fraction, device)


def install(patches: Patches) -> None:
    for each in (
        *(MemPool, use_mem_pool, set_per_process_memory_fraction),
        *(caching_allocator_alloc, caching_allocator_delete),
    ):
        for module in (torch.cuda, torch.cuda.memory):
            patches.set(module, each.__name__, each)
