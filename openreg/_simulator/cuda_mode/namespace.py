"""`torch.cuda`, made of `torch.openreg`."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from openreg import _C, _device_module
from openreg._C import cuda_mode
from openreg._simulator.cuda_mode.patches import Patches

# torch's own versions work, being written in terms of what is replaced.
_KEPT = {
    "caching_allocator_alloc",
    "caching_allocator_delete",
    "host_memory_stats",
    "host_memory_stats_as_nested_dict",
    "is_tf32_supported",
    "make_graphed_callables",
    "max_memory_cached",
    "memory_cached",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_host_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_host_memory_stats",
}
# These need NVIDIA's driver, unless an optional part replaces them.
_CLASSES = ("CUDAGraph", "CUDAPluggableAllocator", "ExternalStream", "MemPool", "graph")
_RENAMED = {"Graph": "CUDAGraph"}
_HISTORY = ("_dump_snapshot", "_record_memory_history", "_snapshot")


def _replacements() -> dict[str, object]:
    """They include the names that the build's other parts have added to `torch.openreg`."""
    shared = set(_device_module.__all__) - _KEPT - {"get_amp_supported_dtype", "memory"}
    return {
        "is_current_stream_capturing": lambda: False,  # Optimizers ask, even with no graphs.
        **{_RENAMED.get(name, name): getattr(_device_module, name) for name in shared},
        **{name: getattr(_device_module.memory, name, _refusal(name)) for name in _HISTORY},
        "default_generators": _device_module.default_generators,
        "get_allocator_backend": lambda: "native",
        # torch's own code calls these. The runtime starts itself, so nothing has to wait for it.
        "_initialized": True,
        "_is_in_bad_fork": _C.in_bad_fork,
        "_lazy_call": lambda function, **kwargs: function(),
        "_lazy_init": _device_module._lazy_init,
    }


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"torch.cuda.{name} is not available in openreg's CUDA mode")

    return refuse


def _refusals() -> dict[str, object]:
    """Whatever is not replaced would call the real driver, and fail less clearly."""
    refusals: dict[str, object] = {}
    for name in set(torch.cuda.__all__) - _KEPT:
        if inspect.isfunction(original := vars(torch.cuda).get(name)):
            refusals[name] = _refusal(name)
            vars(refusals[name]).update(vars(original))  # Dynamo reads `__wrapped__` as it loads.
    for name in _CLASSES:  # Still classes, for annotations and `isinstance`.
        refusals[name] = type(name, (), {"__new__": _refusal(name)})
    return refusals


def install(patches: Patches) -> None:
    cuda: Any = torch.cuda
    for name, value in (_refusals() | _replacements()).items():
        modules = (cuda, cuda.graphs, cuda.memory, cuda.random, cuda.streams)
        for module in [each for each in modules if name in vars(each)] or [cuda]:
            patches.set(module, name, value)
    # torch remembers having called our `_lazy_init`, and would never call its own.
    patches.callback(cuda_mode.require_cuda_init)
