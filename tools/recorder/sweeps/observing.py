"""Records what the host can see of a call: its error, its results' forms, its memory, its waits."""

import contextlib
import gc
import importlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from .. import undecided
from ..outcome import describe, first_words

Calls = dict[str, dict[str, Any]]


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def _form(tensor: torch.Tensor) -> str:
    """The strides follow a semicolon. Those that cannot move an element are left out."""
    if tensor.is_nested:
        return f"{tensor.device.type} {describe(tensor.dtype)} nested"
    form = f"{tensor.device.type} {describe(tensor.dtype)} {list(tensor.shape)}"
    if tensor.layout != torch.strided:
        return f"{form} {describe(tensor.layout)}"
    if tensor.is_contiguous():
        return form
    steps = [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    return f"{form}; {steps}"


def _allocated() -> tuple[int, int]:
    """Now, and at the peak. `torch.cuda.memory_stats` would take longer than most calls."""
    counts = torch._C._cuda_memoryStats(0)["allocated_bytes"]["all"]
    return counts["current"], counts["peak"]


def _size_of(inputs: Any) -> int:
    return sum(
        each.numel() * each.itemsize for each in tensors_in(inputs) if each.layout == torch.strided
    )


class Observer:
    def __init__(self, warned: list[warnings.WarningMessage]) -> None:
        self.calls: Calls = {}
        self._warned = warned
        torch.cuda.init()
        self._generator = torch.cuda.default_generators[0]

    def call(self, name: str, function: Callable[[], Any], inputs: Any = ()) -> Any:
        """Returns the function's result, or `None` if it raised."""
        self._warned.clear()
        torch._C._cuda_resetPeakMemoryStats(0)
        before, _ = _allocated()
        offset = self._generator.get_offset()
        watch = undecided.Watch()
        result = None
        outcome: dict[str, Any]
        torch._C._cuda_set_sync_debug_mode(1)
        try:
            result = function()
        except Exception as error:
            outcome = {"raised": type(error).__name__, "text": first_words(str(error))}
        else:
            now, peak = _allocated()
            outcome = {
                "forms": [_form(each) for each in tensors_in(result)],
                "waits": any("called a synchronizing" in str(w.message) for w in self._warned),
                "draws": self._generator.get_offset() - offset,
                "inputs": _size_of(inputs),
                "kept": now - before,
                "peak": peak - before,
            }
        torch._C._cuda_set_sync_debug_mode(0)
        self.calls[name] = outcome | watch.fields()
        if "openreg" in sys.modules:
            # The idle runtime has no device-side asserts. After one, a card needs a new process.
            importlib.import_module("openreg.tooling.tests").revive_device()
        return result

    def both_ways(self, name: str, function: Callable[[], Any], inputs: Any) -> Any:
        """Also observes the gradient of the results, for those of `inputs` that require one."""
        result = self.call(name, function, inputs)
        outputs = [each for each in tensors_in(result) if _has_dense_gradient(each)]
        leaves = [each for each in tensors_in(inputs) if each.requires_grad]
        if outputs and leaves:
            # Values of their own, since a gradient's layout decides which kernel runs.
            gradients = [torch.zeros_like(each, requires_grad=False) for each in outputs]
            self.call(
                f"{name} backward",
                lambda: torch.autograd.grad(outputs, leaves, gradients, allow_unused=True),
                inputs,
            )
        return result


def _has_dense_gradient(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and tensor.layout == torch.strided and not tensor.is_nested


@contextlib.contextmanager
def observing() -> Iterator[Observer]:
    gc.collect(0)
    gc.disable()  # A collection could free an earlier call's tensors during this one.
    try:
        with (
            warnings.catch_warnings(record=True) as warned,
            torch.autograd.set_multithreading_enabled(False),  # Its threads' warnings come late.
        ):
            warnings.simplefilter("always")
            yield Observer(warned)
    finally:
        gc.enable()
