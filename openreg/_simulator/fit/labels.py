"""Tells the dry run which memory is parameters, gradients and optimizer state."""

import functools
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as hooks
from torch.optim import optimizer as optimizers
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from openreg._C import fit, simulator
from openreg._simulator.fit import modules
from openreg._simulator.fit.compiled import untraced

_LARGE_ON_HOST = 256 << 20

shards: set[int] = set()  # The starts of the parameters that are one rank's part of a whole.
shard_count = 1
_owners: dict[int, int] = {}  # The number of each parameter's module, by the parameter's id.
_steps = threading.local()


def _has_device_memory(value: Any) -> bool:
    is_tensor = isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value)
    return is_tensor and value.is_cuda and torch._C._has_storage(value)


def _addresses(values: Iterable[Any]) -> list[int]:
    found = []
    for value in values:
        if value is None:
            continue
        is_plain = type(value) is nn.Parameter  # The usual case, which is quicker to ask.
        if not is_plain and is_traceable_wrapper_subclass(value):  # Such as a DTensor.
            found += _addresses(getattr(value, name) for name in value.__tensor_flatten__()[0])
        elif _has_device_memory(value):
            found.append(torch._C._data_address(value))  # type: ignore[attr-defined]
    return found


def starts(values: Iterable[Any]) -> list[int]:
    """The times at which the tensors' memory was allocated, by which a history knows it."""
    return [start for start in map(fit.start_of, _addresses(values)) if start is not None]


def _scales(value: Any, depth: int = 3) -> list[Any]:
    """bitsandbytes keeps them in attributes of a weight, and those of the scales in theirs."""
    attributes = list(getattr(value, "__dict__", {}).values()) if depth else []
    inner = (each for each in attributes if type(each).__name__ == "QuantState")
    tensors = [each for each in attributes if isinstance(each, torch.Tensor)]
    return tensors + [scale for each in inner for scale in _scales(each, depth - 1)]


def _label_parameters(parameters: list[Any], module: int) -> None:
    global shard_count  # noqa: PLW0603
    fit.label(_addresses(parameters), fit.Use.parameters, module)
    leaves = (each for each in parameters if each is not None and each.is_leaf)
    if gradients := _addresses(each.grad for each in leaves):
        fit.label(gradients, fit.Use.gradients, module)
    for each in parameters:
        placements = getattr(each, "placements", None)
        if placements and any(placement.is_shard() for placement in placements):
            shards.update(starts([each]))
            shard_count = max(shard_count, each.device_mesh.size())


def label_module(module: nn.Module) -> None:
    """Buffers count as parameters, and so do the scales of quantized weights."""
    facts = modules.facts_of(module)
    if not (module._parameters or module._buffers):  # As with most, and this runs at every call.
        facts.is_trained = False
        return
    weights = [each for each in module._parameters.values() if each is not None]
    facts.is_trained = any(each.requires_grad for each in weights)
    quantized = [each for each in weights if hasattr(each, "quant_state") or hasattr(each, "SCB")]
    scales = [scale for each in quantized for scale in _scales(each)]
    if quantized:  # An 8-bit layer moves them here at its first call.
        scales.append(getattr(getattr(module, "state", None), "SCB", None))
    _label_parameters([*weights, *module._buffers.values(), *scales], facts.number)
    for each in weights:
        _owners[id(each)] = facts.number


def label_models() -> None:
    for module in list(modules.live.values()):
        label_module(module)


def is_in_step() -> bool:
    return bool(getattr(_steps, "depth", 0))


def _track_step(change: int, optimizer: torch.optim.Optimizer, *arguments: object) -> None:
    _steps.depth = getattr(_steps, "depth", 0) + change
    fit.set_in_step(is_in_step())
    _label_parameters([each for group in optimizer.param_groups for each in group["params"]], 0)
    for parameter, state in list(optimizer.state.items()):
        module = _owners.get(id(parameter), 0)
        fit.label(_addresses(tree_leaves(state)), fit.Use.optimizer_state, module)


def _anonymous_bytes() -> int:
    """What the process holds of the host's memory, other than mapped files."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("RssAnon"))


def _watch_for_models_on_host(note: Callable[[str], None]) -> Callable[..., None]:
    """It speaks at once, since the host may run out of memory before there is a report."""
    registered, before, has_spoken = 0, 0, False

    def on_parameter(module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
        nonlocal registered, before, has_spoken
        if torch._guards.CompileContext.try_get():
            return  # Dynamo's graphs register borrowed weights, and even an optimizer's state.
        # The peak may come before any pass, with weights that FSDP then replaces.
        fit.label(_addresses([parameter]), fit.Use.parameters, modules.number_of(module))
        if has_spoken or type(parameter) is not nn.Parameter or not parameter.is_cpu:
            return
        before = before or _anonymous_bytes()
        registered += parameter.numel() * parameter.element_size()
        if registered > _LARGE_ON_HOST and _anonymous_bytes() - before > _LARGE_ON_HOST:
            has_spoken = True
            text = (
                f"{simulator.call_site()} builds a model on the host first, which takes its "
                'whole size there. Under `with torch.device("cuda"):` a dry run needs none.'
            )
            print(f"openreg fit: {text}", file=sys.stderr)
            note(text)

    return on_parameter


def install(note: Callable[[str], None]) -> None:
    hooks.register_module_parameter_registration_hook(_watch_for_models_on_host(note))
    optimizers.register_optimizer_step_pre_hook(untraced(functools.partial(_track_step, 1)))
    optimizers.register_optimizer_step_post_hook(untraced(functools.partial(_track_step, -1)))
