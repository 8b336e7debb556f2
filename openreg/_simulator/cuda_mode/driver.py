"""`torch._C._cuda_*`, which torch's own Python code and some libraries call.

The real ones assume that NVIDIA's driver has started, and several crash without it. So each is
replaced by an answer or by a refusal.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from openreg import _C, _device_module
from openreg._C import cuda_runtime
from openreg._C.pools import release
from openreg._simulator.cards import card
from openreg._simulator.cuda_mode import addresses, blas, memory, pools, properties, streams
from openreg._simulator.cuda_mode.patches import Patches

# They report how torch was built, or keep a setting.
_NEED_NO_DRIVER = re.compile(r"_cuda_(getArchFlags|getCompiledVersion|[gs]et_cudnn_\w+)")


def _refuse(name: str, *args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError(f"torch._C.{name} is not available in openreg's CUDA mode")


def _exchange_device(index: int) -> int:
    if index < 0:
        return -1
    previous = _C.current_device()
    _C.set_device(index)
    return previous


def _fields(stream: torch.Stream) -> tuple[int, int, int]:
    return stream.stream_id, stream.device_index, stream.device_type


def _set_stream(stream_id: int, device_index: int, device_type: int) -> None:
    stream = _device_module.Stream(
        stream_id=stream_id, device_index=device_index, device_type=device_type
    )
    _device_module.set_stream(stream)


def _sleep(cycles: int) -> None:
    cuda_runtime.sleep(cycles / (1000 * card().clock_rate))


def _answers() -> dict[str, Callable[..., Any]]:
    module = _device_module
    return {
        "canDeviceAccessPeer": properties.can_device_access_peer,
        "exchangeDevice": _exchange_device,
        "getCurrentRawStream": lambda index: streams.handle_of(_C.current_stream(index)),
        "getCurrentStream": lambda index: _fields(_C.current_stream(index)),
        "getDefaultStream": lambda index: _fields(_C.default_stream(index)),
        "getDevice": module.current_device,
        "getDeviceCount": module.device_count,
        "get_sync_debug_mode": module.get_sync_debug_mode,
        "hasPrimaryContext": lambda index: _C.is_initialized(),
        "init": module.init,
        "isCurrentStreamCapturing": torch.cuda.is_current_stream_capturing,
        "isInBadFork": _C.in_bad_fork,
        "maybeExchangeDevice": _exchange_device,
        "setDevice": module.set_device,
        "setStream": _set_stream,
        "set_sync_debug_mode": module.set_sync_debug_mode,
        "sleep": _sleep,
        "synchronize": module.synchronize,
    }


def _allocator_answers() -> dict[str, Callable[..., Any]]:
    module = _device_module
    return {
        "attach_out_of_memory_observer": memory.attach_oom_observer,
        "beginAllocateCurrentThreadToPool": pools.begin_allocating,
        "checkPoolLiveAllocations": addresses.has_exactly,
        "cudaCachingAllocator_is_enabled": lambda: True,
        "cudaCachingAllocator_raw_alloc": addresses.allocate,
        "cudaCachingAllocator_raw_delete": addresses.delete,
        "emptyCache": module.empty_cache,
        "endAllocateToPool": pools.end_allocating,
        "getAllocatorBackend": lambda: "native",
        "getCheckpointState": addresses.checkpoint,
        "getMemoryFraction": module.get_per_process_memory_fraction,
        "hostMemoryStats": cuda_runtime.host_memory_stats,
        "memoryStats": memory.nested_stats,
        "releasePool": release,
        "resetAccumulatedHostMemoryStats": cuda_runtime.reset_host_totals,
        "resetAccumulatedMemoryStats": module.reset_accumulated_memory_stats,
        "resetPeakHostMemoryStats": cuda_runtime.reset_host_peaks,
        "resetPeakMemoryStats": module.reset_peak_memory_stats,
        "setCheckpointPoolState": addresses.restore,
        "setMemoryFraction": module.set_per_process_memory_fraction,
    }


def _distinct(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo has a rule for each name, and refuses one object that goes by two."""
    return lambda *args, **kwargs: function(*args, **kwargs)  # noqa: PLW0108


def install(patches: Patches) -> None:
    names = [
        name
        for name in vars(torch._C)
        if name.startswith(("_cuda_", "_gds_")) and not _NEED_NO_DRIVER.fullmatch(name)
    ]
    replacements: dict[str, object] = {
        name: functools.partial(_refuse, name)
        for name in names
        if not isinstance(getattr(torch._C, name), type)
    }
    answers = _answers() | _allocator_answers() | blas.answers(patches)
    replacements |= {f"_cuda_{name}": _distinct(answer) for name, answer in answers.items()}
    for name, replacement in replacements.items():
        patches.set_cuda_binding(name, replacement)
    for name in ("_exchange_device", "_maybe_exchange_device"):
        patches.set(torch.cuda, name, _distinct(_exchange_device))
