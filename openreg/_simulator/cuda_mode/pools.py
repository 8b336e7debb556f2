"""`MemPool`, and the other ways in which `torch.cuda` sends allocations to a private pool."""

import contextlib
import threading
import weakref
from typing import Any

import torch
from torch.types import Device

from openreg._C import pools
from openreg._device_module._utils import resolve
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.pools import new_pool_id

PoolId = tuple[int, int]


class _Routes(threading.local):
    def __init__(self) -> None:
        # For each route that has not ended: its device, its pool and the pool that it replaced.
        self.open: list[tuple[int, PoolId, PoolId | None]] = []


_routes = _Routes()


def begin_allocating(device: int, pool: PoolId) -> None:
    """Sends this thread's allocations to `pool`, which gains a user."""
    pools.retain(device, pool)
    _routes.open.append((device, pool, pools.route_thread(device, pool)))


def end_allocating(device: int, pool: PoolId) -> None:
    latest = next((each for each in reversed(_routes.open) if each[0] == device), None)
    if latest is None or latest[1] != pool:
        raise RuntimeError(f"This thread is not allocating to the pool {pool} on device {device}")
    _routes.open.remove(latest)
    pools.route_thread(device, latest[2])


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
        pools.retain(self._device, self.id)
        weakref.finalize(self, pools.release, self._device, self.id).atexit = False

    def use_count(self) -> int:
        return pools.users(self._device, self.id)

    def snapshot(self, include_traces: bool = True) -> list[dict[str, Any]]:
        segments = torch.cuda.memory_snapshot()
        return [each for each in segments if tuple(each["segment_pool_id"]) == self.id]


class use_mem_pool(contextlib.ContextDecorator):
    """A context in which this thread allocates from `pool`."""

    def __init__(self, pool: MemPool, device: Device = None) -> None:
        self._args = (pool, device)
        self._devices: list[int] = []

    def _recreate_cm(self) -> "use_mem_pool":
        """Dynamo compares every method that it traces with this one."""
        return use_mem_pool(*self._args)

    def __enter__(self) -> None:
        pool, device = self._args
        self._devices.append(resolve(device))
        begin_allocating(self._devices[-1], pool.id)

    def __exit__(self, *exception: object) -> None:
        device, pool = self._devices.pop(), self._args[0]
        end_allocating(device, pool.id)
        pools.release(device, pool.id)


def install(patches: Patches) -> None:
    for each in (MemPool, use_mem_pool):
        for module in (torch.cuda, torch.cuda.memory):
            patches.set(module, each.__name__, each)
