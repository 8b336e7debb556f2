"""`torch.openreg`: the names and signatures of `torch.cuda`, for openreg devices."""

import torch as _torch
from torch import OutOfMemoryError

from openreg import _C
from openreg._device_module import _random, memory
from openreg._device_module._devices import (
    current_device,
    device,
    device_count,
    device_of,
    get_amp_supported_dtype,
    get_device_capability,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_bf16_supported,
    is_initialized,
    set_device,
    synchronize,
)
from openreg._device_module._random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from openreg._device_module._streams import (
    Event,
    Stream,
    StreamContext,
    current_stream,
    default_stream,
    get_sync_debug_mode,
    set_stream,
    set_sync_debug_mode,
    stream,
)
from openreg._device_module.memory import (
    empty_cache,
    get_per_process_memory_fraction,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_snapshot,
    memory_stats,
    memory_summary,
    reset_accumulated_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from openreg._integrations.sharing.storages import ipc_collect
from openreg._simulator.graph import (  # SIMULATOR ONLY
    Graph,  # SIMULATOR ONLY
    graph,  # SIMULATOR ONLY
    graph_pool_handle,  # SIMULATOR ONLY
    is_current_stream_capturing,  # SIMULATOR ONLY
)  # SIMULATOR ONLY

__all__ = [
    "Event",
    "Graph",  # SIMULATOR ONLY
    "OutOfMemoryError",
    "Stream",
    "StreamContext",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "device_of",
    "empty_cache",
    "get_amp_supported_dtype",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_per_process_memory_fraction",
    "get_rng_state",
    "get_rng_state_all",
    "get_sync_debug_mode",
    "graph",  # SIMULATOR ONLY
    "graph_pool_handle",  # SIMULATOR ONLY
    "init",
    "initial_seed",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",  # SIMULATOR ONLY
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory",
    "memory_allocated",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "set_sync_debug_mode",
    "stream",
    "synchronize",
]

# torch asks this, by name, before it seeds the devices.
_is_in_bad_fork = _C.in_bad_fork


def _lazy_init() -> None:
    """torch's notice that a device may be used soon, which is too early to start the driver.

    Every optimizer step sends it, even on the CPU. The runtime starts itself on real use.
    """


def __getattr__(name: str) -> tuple[_torch.Generator, ...] | bool:
    # Activation checkpointing saves the random state only if this is true.
    if name == "_initialized":
        return is_initialized()
    # Computed on demand, so that importing leaves OPENREG_DEVICE_COUNT unread.
    if name == "default_generators":
        return _random.default_generators()
    raise AttributeError(f"module 'torch.openreg' has no attribute '{name}'")
