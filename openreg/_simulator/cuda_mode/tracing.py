"""Fake tensors and Dynamo see CUDA, and so does whatever is built on them."""

import functools
import sys
from types import ModuleType
from typing import Any

import torch

from openreg._C import cuda_mode
from openreg._simulator.cuda_mode.devices import to_openreg
from openreg._simulator.cuda_mode.patches import Patches


def _change_fake_tensors(patches: Patches, module: ModuleType) -> None:
    """Like a real tensor, a fake one is openreg's to C++ and CUDA's to Python.

    If C++ took it for CUDA's, autograd and attention would call NVIDIA's driver.
    """
    fake, ask_device = module.FakeTensor, torch.ops.prim.device.default
    normalize, stored = fake._normalize_fake_device, fake.fake_device
    dispatch = fake.__torch_dispatch__.__func__
    handlers = module._DISPATCH_META_HANDLERS

    def normalize_to_openreg(device: torch.device) -> object:
        return normalize(to_openreg(device))

    def reported_device(tensor: Any) -> torch.device:
        return cuda_mode.reported_device(stored.fget(tensor))

    # C++ asks the mode if one is active, and otherwise the tensor.
    def answer_for_mode(args: Any) -> object:
        return to_openreg(handlers[ask_device](args))

    def answer_for_tensor(cls: type, func: Any, *args: Any, **kwargs: Any) -> object:
        result = dispatch(cls, func, *args, **kwargs)
        return to_openreg(result) if func is ask_device else result

    patches.set(fake, "_normalize_fake_device", staticmethod(normalize_to_openreg))
    patches.set(fake, "fake_device", property(reported_device, stored.fset))
    patches.set(fake, "__torch_dispatch__", classmethod(answer_for_tensor))
    patches.set(module, "_DISPATCH_META_HANDLERS", handlers | {ask_device: answer_for_mode})
    module.FakeTensorMode.cache_clear()
    patches.callback(module.FakeTensorMode.cache_clear)


# What Dynamo's `CudaInterface` copies from `torch.cuda`, as it is before the mode replaces it.
_REAL_INTERFACE = {
    name: getattr(torch.cuda, name)
    for name in (
        "Event",
        "Stream",
        "_exchange_device",
        "_maybe_exchange_device",
        "current_device",
        "current_stream",
        "device",
        "device_count",
        "get_device_properties",
        "is_bf16_supported",
        "memory_allocated",
        "set_device",
        "set_stream",
        "stream",
        "synchronize",
    )
}
_REAL_RAW_STREAM = getattr(torch._C, "_cuda_getCurrentRawStream", None)


def _change_interface(patches: Patches, module: ModuleType) -> None:
    """It copies on import, and so has either torch's functions or their replacements."""
    members = {
        name.removeprefix("_"): (real, getattr(torch.cuda, name))
        for name, real in _REAL_INTERFACE.items()
    }
    members["get_raw_stream"] = (_REAL_RAW_STREAM, torch._C._cuda_getCurrentRawStream)
    for name, (real, replacement) in members.items():
        setattr(module.CudaInterface, name, staticmethod(real))
        patches.set(module.CudaInterface, name, staticmethod(replacement))
    patches.set(module, "caching_worker_device_properties", {})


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


def _forget_compiled_code() -> None:
    """Compiled code has "cuda" or "openreg" built in, and no guard notices a change of mode."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset_code_caches()


def install(patches: Patches) -> None:
    patches.when_imported("torch._subclasses.fake_tensor", _change_fake_tensors)
    patches.when_imported("torch._dynamo.device_interface", _change_interface)
    for name in ("torch._dynamo.utils", "torch._dynamo.guards"):
        patches.when_imported(name, _change_stream_lookup)
    patches.when_imported("torch._dynamo.variables.torch", _change_constant_functions)
    patches.when_imported("torch._dynamo.trace_rules", _change_rules)
    _forget_compiled_code()
    patches.callback(_forget_compiled_code)
