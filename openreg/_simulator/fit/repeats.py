"""Skips the passes of a large model that cannot tell anything new, as in a sampler's loop.

A pass is skipped if it takes no gradient, and several like it have run that kept nothing but their
results. They must have started with at least as much memory in use, so that no peak is lost.
"""

import dataclasses
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from openreg._C import fit

# A model is looked at once it has made this many allocations and frees without gradients.
_LONG_INFERENCE = 50_000
# The results of a smaller model may be real.
_LARGE_MODEL = 64 << 20
_ENOUGH_RUNS = 3
# How much more than its size the allocator may count for a tensor.
_ROUNDING = 1 << 20
_CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.device)
_NOTE = "Passes without gradients that only repeated earlier ones were skipped, with their hooks."


@dataclasses.dataclass(frozen=True)
class _Layout:
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def make_blank(self) -> torch.Tensor:
        tensor = torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)
        fit.make_blank(tensor.untyped_storage())
        return tensor


@dataclasses.dataclass
class _Runs:
    result: Any
    count: int = 0
    most_in_use: int = 0  # When one of them started.


def _describe(values: Any) -> Any:
    """Gives None if they hold an object, such as a cache, which a pass might change."""
    leaves, structure = tree_flatten(values)
    described: list[Any] = []
    for each in leaves:
        if type(each) is torch.Tensor and each.layout == torch.strided and not each.is_nested:
            described.append(_Layout(each.shape, each.stride(), each.dtype, each.device))
        elif isinstance(each, _CONSTANTS):
            described.append(each)
        else:
            return None
    return tuple(described), structure


def _are_guesses(result: Any) -> bool:
    """Whether it is floats on the device, which a large model does not compute in a dry run."""
    layouts = [each for each in result[0] if isinstance(each, _Layout)]
    return bool(layouts) and all(
        each.dtype.is_floating_point and each.device.type != "cpu" for each in layouts
    )


def _most_bytes_of(result: Any) -> int:
    layouts = [each for each in result[0] if isinstance(each, _Layout)]
    sizes = [each.shape.numel() * each.dtype.itemsize for each in layouts]
    return sum(size + (_ROUNDING if size > _ROUNDING else 512) for size in sizes)


class _Caller:
    """Takes the place of a model's compiled call, which copies and pickles of it leave out."""

    def __init__(self, model: nn.Module, note: Callable[[str], None]) -> None:
        self._model = weakref.ref(model)  # `del model` must free its weights at once.
        self._note = note
        self._runs: dict[Any, _Runs] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        model: Any = self._model()
        if torch.compiler.is_compiling() or torch.is_grad_enabled():
            return model._call_impl(*args, **kwargs)
        inputs, weight = _describe((args, kwargs)), next(model.parameters())
        if inputs is None or not weight.is_cuda:
            return model._call_impl(*args, **kwargs)
        autocast = torch.is_autocast_enabled() and torch.get_autocast_dtype("cuda")
        key = inputs[0], str(inputs[1]), model.training, weight.dtype, autocast
        in_use = torch.cuda.memory_allocated(weight.device)
        runs = self._runs.get(key)
        if runs and runs.count >= _ENOUGH_RUNS and in_use <= runs.most_in_use:
            self._note(_NOTE)
            leaves, structure = runs.result
            made = [each.make_blank() if isinstance(each, _Layout) else each for each in leaves]
            return tree_unflatten(made, structure)
        output = model._call_impl(*args, **kwargs)
        kept = torch.cuda.memory_allocated(weight.device) - in_use
        self._remember(key, _describe(output), in_use, kept)
        return output

    def _remember(self, key: Any, result: Any, in_use: int, kept: int) -> None:
        if result is None or not _are_guesses(result) or kept > _most_bytes_of(result):
            self._runs.pop(key, None)
            return
        if key not in self._runs or self._runs[key].result != result:
            self._runs[key] = _Runs(result)
        runs = self._runs[key]
        runs.count += 1
        runs.most_in_use = max(runs.most_in_use, in_use)


class Repeats:
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._work: Counter[int] = Counter()

    def note_pass(self, model: nn.Module, number: int, work: int) -> None:
        """Of the outermost module, without gradients. `work` is in the allocator's time."""
        self._work[number] += work
        if self._work[number] < _LONG_INFERENCE or model._compiled_call_impl is not None:
            return
        self._work[number] = 0
        if sum(each.nbytes for each in model.parameters()) > _LARGE_MODEL:
            model._compiled_call_impl = _Caller(model, self._note)
