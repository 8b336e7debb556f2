"""Tracing and compiling. The program that Dynamo reads sees CUDA, and the compiler sees openreg."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from openreg._C import cuda_mode
from openreg._simulator.cuda_mode.devices import to_cuda, to_openreg
from openreg._simulator.cuda_mode.patches import Patches


def _change_fake_tensors(patches: Patches, module: ModuleType) -> None:
    """Autograd would ask NVIDIA's driver for a fake CUDA tensor's stream, and abort."""
    normalize = module.FakeTensor._normalize_fake_device

    def normalize_to_openreg(device: torch.device) -> object:
        return normalize(to_openreg(device))

    patches.set(module.FakeTensor, "_normalize_fake_device", staticmethod(normalize_to_openreg))


def _change_traced_tensors(patches: Patches, module: ModuleType) -> None:
    """Dynamo answers `device`, `is_cuda` and `type()` from what it noted of the fake tensor."""
    note = module.TensorVariable.specialize

    def note_as_cuda(value: torch.Tensor) -> object:
        notes = note(value)
        notes["device"] = to_cuda(notes["device"])
        return notes

    patches.set(module.TensorVariable, "specialize", staticmethod(note_as_cuda))


def _change_stream_lookup(patches: Patches, module: ModuleType) -> None:
    """Dynamo's own is a builtin, which refuses any device but the true accelerator."""
    patches.set(module, "get_current_stream", torch.accelerator.current_stream)
    if hasattr(module, "_CLOSURE_VARS"):  # Where guards find it. It is rebuilt on demand.
        patches.set(module, "_CLOSURE_VARS", None)


def _queries() -> dict[object, None]:
    """The functions of `torch.cuda` that Dynamo is to call while it traces."""
    names = ("current_device", "get_device_properties", "is_available", "is_initialized")
    return dict.fromkeys(getattr(torch.cuda, name) for name in names)


_REAL_QUERIES = _queries()  # This module is imported before they are replaced.


def _change_constant_functions(patches: Patches, module: ModuleType) -> None:
    """Dynamo lists them on import, and so knows either torch's or their replacements."""
    module.constant_fold_functions.update(_REAL_QUERIES)
    patches.set(module, "constant_fold_functions", module.constant_fold_functions | _queries())


def _change_rules(patches: Patches, module: ModuleType) -> None:
    """Dynamo finds its rules for `torch.cuda` by name. They do not fit the other replacements."""
    find_rules = module.get_torch_obj_rule_map.__wrapped__

    @functools.cache
    def without_replacements() -> dict[object, object]:
        return {
            target: rule
            for target, rule in find_rules().items()
            if not str(getattr(target, "__module__", "")).startswith("openreg.")
            or target in _queries()
        }

    patches.set(module, "get_torch_obj_rule_map", without_replacements)


def _seeing_openreg(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiler that took a tensor for CUDA's would write a Triton kernel for it."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        previous = cuda_mode.exchange_reports_truth(True)
        try:
            return function(*args, **kwargs)
        finally:
            cuda_mode.exchange_reports_truth(previous)

    return wrapper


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


def _compiling_for_openreg(compiler: Callable[..., Any]) -> Callable[..., Any]:
    """Renames the devices in the graph among its arguments."""
    call = _seeing_openreg(compiler)

    @functools.wraps(compiler)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for each in (*args, *kwargs.values()):
            if isinstance(each, torch.fx.GraphModule):
                _rename_devices(each)
        return call(*args, **kwargs)

    return wrapper


def _change_backend_call(patches: Patches, module: ModuleType) -> None:
    call = _compiling_for_openreg(module.OutputGraph.call_user_compiler)
    patches.set(module.OutputGraph, "call_user_compiler", call)


def _change_inductor(patches: Patches, module: ModuleType) -> None:
    """A backward graph is compiled after Dynamo has returned, and an exported one without it."""
    patches.set(module, "_compile_fx_inner", _seeing_openreg(module._compile_fx_inner))
    patches.set(module, "compile_fx_aot", _compiling_for_openreg(module.compile_fx_aot))


def _change_memory_queries(patches: Patches, module: ModuleType) -> None:
    """A compiler asks `torch.accelerator` about the device that it sees."""
    find_index = module._get_device_index

    def find_as_cuda(device: object, optional: bool = False) -> object:
        return find_index(to_cuda(device), optional)

    patches.set(module, "_get_device_index", find_as_cuda)


def _forget_compiled_code() -> None:
    """Compiled code has "cuda" or "openreg" built in, and no guard notices a change of mode."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset_code_caches()


def install(patches: Patches) -> None:
    patches.when_imported("torch._subclasses.fake_tensor", _change_fake_tensors)
    patches.when_imported("torch._dynamo.variables.tensor", _change_traced_tensors)
    for name in ("torch._dynamo.utils", "torch._dynamo.guards"):
        patches.when_imported(name, _change_stream_lookup)
    patches.when_imported("torch._dynamo.variables.torch", _change_constant_functions)
    patches.when_imported("torch._dynamo.trace_rules", _change_rules)
    patches.when_imported("torch._dynamo.output_graph", _change_backend_call)
    patches.when_imported("torch._inductor.compile_fx", _change_inductor)
    _change_memory_queries(patches, torch.accelerator.memory)
    _forget_compiled_code()
    patches.callback(_forget_compiled_code)
