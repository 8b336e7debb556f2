"""`torch.compile(mode="reduce-overhead")`: what torch's graph trees need of the allocator.

The pools and their checkpoints are in `pools` and `addresses`.
"""

import functools
import sys
from types import ModuleType
from typing import Any

import torch

from openreg._build import PARTS
from openreg._C import pools
from openreg._simulator.cuda_mode import addresses
from openreg._simulator.cuda_mode.devices import to_cuda
from openreg._simulator.cuda_mode.inductor import reporting_truth
from openreg._simulator.cuda_mode.patches import Patches


def _storage_of(handle: int) -> torch.UntypedStorage:
    """`handle` is the `_cdata` of a storage that is alive."""
    storage: torch.UntypedStorage = torch.UntypedStorage._new_with_weak_ptr(handle)
    return storage


def _tensor_over(metadata: dict[str, Any], storage: torch.UntypedStorage) -> torch.Tensor:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        tensor = torch.empty(0, dtype=metadata["dtype"], device=storage.device)
        tensor.set_(storage, metadata["storage_offset"], metadata["size"], metadata["stride"])
    if not tensor.is_inference():
        torch._C._autograd._unsafe_set_version_counter((tensor,), (0,))
    return tensor


def _change_device_check(patches: Patches, module: ModuleType) -> None:
    """A graph of C++ kernels says "openreg"."""
    check = module.check_lowering_disable_cudagraph

    @functools.wraps(check)
    def check_as_cuda(nodes: dict[torch.device, Any], *device_type: str, **options: Any) -> Any:
        if "graph" not in PARTS:
            return "skipping cudagraphs, since this build of openreg has no graphs"
        renamed = {to_cuda(device): node for device, node in nodes.items()}
        return check(renamed, *map(_type_as_cuda, device_type), **options)

    patches.set(module, "check_lowering_disable_cudagraph", check_as_cuda)


def _type_as_cuda(device_type: str) -> str:
    return "cuda" if device_type == "openreg" else device_type


def _change_compiled_graphs(patches: Patches, module: ModuleType) -> None:
    """From here on a graph of C++ kernels is CUDA's again."""
    finish = module.CompiledFxGraph.post_compile

    @functools.wraps(finish)
    def finish_as_cuda(graph: Any, *args: Any, **kwargs: Any) -> None:
        is_cpp = "openreg" in graph.device_types
        graph.device_types = type(graph.device_types)(map(_type_as_cuda, graph.device_types))
        changes = {"graph_partition": False} if is_cpp else {}
        with reporting_truth(False), module.config.patch(changes):
            finish(graph, *args, **kwargs)

    patches.set(module.CompiledFxGraph, "post_compile", finish_as_cuda)


def _forget_trees() -> None:
    if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
        trees.reset_cudagraph_trees()


def install(patches: Patches) -> None:
    bindings: dict[str, Any] = {
        "_construct_CUDA_Tensor_From_Storage_And_Metadata": _tensor_over,
        "_has_Standard_Deleter": lambda handle: pools.owns_memory(_storage_of(handle)),
        "_free_And_Remove_DeleterFn": lambda handle: addresses.disown(_storage_of(handle)),
        # cuDNN's search for a kernel is not simulated, so there is nothing to switch.
        "_cuda_get_conv_benchmark_empty_cache": lambda: False,
        "_cudnn_set_conv_benchmark_empty_cache": lambda empties: None,
    }
    for name, function in bindings.items():
        patches.set_cuda_binding(name, function)
    patches.when_imported("torch._inductor.cudagraph_utils", _change_device_check)
    patches.when_imported("torch._inductor.output_code", _change_compiled_graphs)
    patches.callback(_forget_trees)
