"""Probes that are written out, where torch's databases have no samples."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch

from ..probes import Probe
from .observing import Calls, observing

#: A call's name, and the call with its arguments.
Case = tuple[str, "partial[Any]"]


def zeros(*shape: int, dtype: torch.dtype = torch.float32, grad: bool = False) -> torch.Tensor:
    return torch.zeros(shape, dtype=dtype, device="cuda", requires_grad=grad)


def _run(make: Callable[[], Iterable[Case]]) -> Calls:
    with observing() as observer:
        for name, call in make():
            observer.both_ways(name, call, (call.args, call.keywords))
    return observer.calls


def probes_from(makers: dict[str, Callable[[], Iterable[Case]]]) -> Iterator[Probe]:
    return (Probe(name, partial(_run, make)) for name, make in makers.items())
