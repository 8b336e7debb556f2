"""Which of Inductor's backends compiles a graph that says CUDA.

On a card it is Inductor's own, whose Triton kernels the device runs. Otherwise the graph is renamed
at the last moment, and gets the device's C++ kernels.
"""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from openreg._build import PARTS
from openreg._C import cuda_mode
from openreg._simulator.cards import device_profile
from openreg._simulator.cuda_mode.devices import to_cuda, to_openreg
from openreg._simulator.cuda_mode.patches import Patches

_ABOUT_THE_MACHINE = re.compile("triton|gpu|device|sms")


def _chosen_language() -> str | None:
    if "inductor" not in PARTS:
        return None
    return importlib.import_module("openreg._integrations.inductor").chosen_language()  # type: ignore[no-any-return]


def _has_triton() -> bool:
    return "triton" in PARTS and importlib.util.find_spec("triton") is not None


def writes_triton() -> bool:
    """Whether Inductor's own CUDA backend compiles, so that its plan of buffers is a GPU's."""
    if language := _chosen_language():
        return language == "triton"
    return device_profile().card is not None and _has_triton()


@contextlib.contextmanager
def reporting_truth(is_truthful: bool) -> Iterator[None]:
    """A context in which this thread's tensors, fake ones too, say "openreg", or say "cuda"."""
    previous = cuda_mode.exchange_reports_truth(is_truthful)
    try:
        yield
    finally:
        cuda_mode.exchange_reports_truth(previous)


def _rename_devices(root: torch.fx.GraphModule) -> None:
    def rename(value: Any) -> Any:
        return to_openreg(value) if isinstance(value, torch.device) else value

    for module in root.modules():
        if not isinstance(module, torch.fx.GraphModule):
            continue
        for node in module.graph.nodes:
            node.args = torch.fx.node.map_aggregate(node.args, rename)
            if "device" in node.kwargs:
                node.update_kwarg("device", to_openreg(node.kwargs["device"]))
        module.recompile()


def _compile_for_openreg(compiler: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    for each in (*args, *kwargs.values()):
        if isinstance(each, torch.fx.GraphModule):
            _rename_devices(each)
    # Partitions would leave out of a CUDA graph whatever is not on a GPU, which is everything.
    with reporting_truth(True), torch._inductor.config.patch(graph_partition=False):
        return compiler(*args, **kwargs)


def _change_compilers(patches: Patches, module: ModuleType) -> None:
    """A wrapper in C++ would load its Triton kernels with NVIDIA's driver, so it gets none."""
    compile_graph, compile_package = module._compile_fx_inner, module.compile_fx_aot

    @functools.wraps(compile_graph)
    def compile_either_way(*args: Any, **kwargs: Any) -> Any:
        if writes_triton() and not kwargs.get("cpp_wrapper"):
            return compile_graph(*args, **kwargs)
        return _compile_for_openreg(compile_graph, *args, **kwargs)

    patches.set(module, "_compile_fx_inner", compile_either_way)
    patches.set(module, "compile_fx_aot", functools.partial(_compile_for_openreg, compile_package))


def _change_memory_queries(patches: Patches, module: ModuleType) -> None:
    """The C++ backend asks `torch.accelerator` about the device that it sees."""
    find_index = module._get_device_index

    def find_as_cuda(device: object, optional: bool = False) -> object:
        return find_index(to_cuda(device), optional)

    patches.set(module, "_get_device_index", find_as_cuda)


def _empty_strided(size: Any, stride: Any, dtype: torch.dtype) -> torch.Tensor:
    """As in torch's, which calls NVIDIA's allocator directly, no mode or subclass sees it."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        return torch.empty_strided(size, stride, dtype=dtype, device="openreg")


@functools.cache
def _source_hash() -> str:
    sources = sorted(Path(__file__).parents[1].glob("*/inductor*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def separate_caches(patches: Patches, module: ModuleType) -> None:
    """Every cache of graphs and of tuning has the system in its key.

    A real GPU of the same name must never get what was chosen here, nor another card.
    """
    describe = module.CacheBase.get_system

    def describe_with_profile() -> dict[str, Any]:
        profile, system = device_profile(), describe()
        card = profile.card.key if profile.card else None
        ours = f"{profile.level.name} {card} {writes_triton()} {_source_hash()}"
        digest = hashlib.sha256(f"{system['hash']} {ours}".encode()).hexdigest()
        return {**system, "openreg": ours, "hash": digest}

    vars(describe_with_profile)["cache_clear"] = describe.cache_clear
    patches.set(module.CacheBase, "get_system", staticmethod(describe_with_profile))


def _forget_the_machine() -> None:
    """torch remembers what it has found out about the GPU, and the code that it has loaded."""
    for name in ("torch.utils._triton", "torch._inductor.utils"):
        for function_name, each in vars(sys.modules.get(name, object)).items():
            if _ABOUT_THE_MACHINE.search(function_name) and hasattr(each, "cache_clear"):
                each.cache_clear()
    if hints := sys.modules.get("torch._inductor.runtime.hints"):
        hints.DeviceProperties.create.cache_clear()
    if caches := sys.modules.get("torch._inductor.codecache"):
        caches.CacheBase.get_system.cache_clear()
        caches.CacheBase.get_local_cache_path.cache_clear()
        caches.PyCodeCache.cache_clear()


def install(patches: Patches) -> None:
    _forget_the_machine()
    patches.callback(_forget_the_machine)
    patches.when_imported("torch._inductor.compile_fx", _change_compilers)
    patches.when_imported("torch._inductor.codecache", separate_caches)
    patches.set(torch._C._dynamo.guards, "_empty_strided_cuda", _empty_strided)
    _change_memory_queries(patches, torch.accelerator.memory)
    if "triton" in PARTS:
        importlib.import_module("openreg._simulator.triton.inductor_runtime").install(patches)
