"""Samples from torch's databases. They are drawn on the CPU, so that both sides get equal ones."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ..probes import Unavailable

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

DTYPES = (
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.float64,
    torch.complex32,
    torch.complex64,
    torch.complex128,
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.uint16,
    torch.uint32,
    torch.uint64,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
)


def database(module: str, name: str) -> list[Any]:
    try:
        return list(getattr(importlib.import_module(f"torch.testing._internal.{module}"), name))
    except ImportError as error:
        raise Unavailable(
            f"torch's {name} cannot be imported ({error}). Try `pip install expecttest numpy`."
        ) from error


def is_differentiable(dtype: torch.dtype) -> bool:
    return (dtype.is_floating_point or dtype.is_complex) and dtype.itemsize > 1


def draw(make: Callable[[], Iterable[Any]]) -> list[Any]:
    """As many as the generator can make. Many cannot make any for a dtype that the CPU lacks."""
    samples = []
    try:
        for sample in make():
            samples.append(sample)
    except Exception:
        return samples
    return samples


def arguments_of(sample: Any) -> Arguments:
    return (sample.input, *sample.args), dict(sample.kwargs)


def to_cuda(arguments: Any, change: Callable[[torch.Tensor], torch.Tensor] | None = None) -> Any:
    """Copies every tensor to the device, as a leaf, after applying `change` to it on the CPU."""

    def move(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            changed = change(value.detach()) if change else value.detach()
            return changed.cuda().requires_grad_(
                value.requires_grad and is_differentiable(changed.dtype)
            )
        is_cpu = isinstance(value, str | torch.device) and str(value) == "cpu"
        return "cuda" if is_cpu else value

    # `tree_map` would turn a `torch.Size` into a tuple.
    return tree_map(move, arguments, is_leaf=lambda value: isinstance(value, torch.Size))
