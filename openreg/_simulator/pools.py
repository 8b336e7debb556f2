"""The ids and the statistics of the allocator's private pools."""

import itertools

from openreg._C import pools
from openreg._device_module import memory

_KINDS = ("all", "small_pool", "large_pool")
_METRICS = ("current", "peak", "allocated", "freed")
_numbers = itertools.count(1)


def new_pool_id() -> tuple[int, int]:
    return 0, next(_numbers)


def _reserved_bytes(device: int) -> dict[str, int]:
    return {
        f"reserved_bytes_by_private_pools.{first}_{second}.{kind}.{metric}": value
        for (first, second), stats in pools.reserved_bytes(device).items()
        for kind, values in zip(_KINDS, stats, strict=True)
        for metric, value in zip(_METRICS, values, strict=True)
    }


def register() -> None:
    memory._more_stats.append(_reserved_bytes)
