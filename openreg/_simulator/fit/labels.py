"""Tells the dry run which memory is parameters, gradients and optimizer state."""

import functools
import sys
import threading
import weakref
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
from openreg._simulator.cuda_mode.patches import Patches

_LARGE_ON_HOST = 256 << 20

# By id, since a module may define equality.
_modules: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
_steps = threading.local()


def _has_device_memory(value: Any) -> bool:
    is_tensor = isinstance(value, torch.Tensor) and not nn.parameter.is_lazy(value)
    return is_tensor and value.is_cuda and torch._C._has_storage(value)


def _addresses(values: Iterable[Any]) -> list[int]:
    found = []
    for value in values:
        if is_traceable_wrapper_subclass(value):  # Such as a DTensor.
            found += _addresses(getattr(value, name) for name in value.__tensor_flatten__()[0])
        elif _has_device_memory(value):
            found.append(torch._C._data_address(value))  # type: ignore[attr-defined]
    return found


def _label_parameters(parameters: list[Any]) -> None:
    fit.label(_addresses(parameters), fit.Use.parameters)
    leaves = (each for each in parameters if each is not None and each.is_leaf)
    fit.label(_addresses(each.grad for each in leaves), fit.Use.gradients)


def _label_module(module: nn.Module, arguments: object = None) -> None:
    """Buffers count as parameters."""
    _modules[id(module)] = module
    _label_parameters([*module._parameters.values(), *module._buffers.values()])


def label_models() -> None:
    for module in list(_modules.values()):
        _label_module(module)


def is_in_step() -> bool:
    return bool(getattr(_steps, "depth", 0))


def _track_step(change: int, optimizer: torch.optim.Optimizer, *arguments: object) -> None:
    _steps.depth = getattr(_steps, "depth", 0) + change
    fit.set_in_step(is_in_step())
    _label_parameters([each for group in optimizer.param_groups for each in group["params"]])
    fit.label(_addresses(tree_leaves(list(optimizer.state.values()))), fit.Use.optimizer_state)


def _anonymous_bytes() -> int:
    """What the process holds of the host's memory, other than mapped files."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("RssAnon"))


def _watch_for_models_on_host(note: Callable[[str], None]) -> Callable[..., None]:
    """It speaks at once, since the host may run out of memory before there is a report."""
    registered, before, has_spoken = 0, 0, False

    def on_parameter(module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
        nonlocal registered, before, has_spoken
        _modules[id(module)] = module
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


def install(patches: Patches, note: Callable[[str], None]) -> None:
    hooks.register_module_parameter_registration_hook(_watch_for_models_on_host(note))
    hooks.register_module_forward_pre_hook(_label_module)
    optimizers.register_optimizer_step_pre_hook(functools.partial(_track_step, 1))
    optimizers.register_optimizer_step_post_hook(functools.partial(_track_step, -1))
    backward = torch.autograd.backward

    @functools.wraps(backward)
    def backward_and_label(*args: Any, **kwargs: Any) -> None:
        backward(*args, **kwargs)
        if torch._C._current_graph_task_id() == -1:  # Not a checkpoint's inner pass.
            label_models()

    patches.set(torch.autograd, "backward", backward_and_label)
