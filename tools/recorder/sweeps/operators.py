"""Every sample of every operator in OpInfo, in every dtype, forward and backward."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import describe
from ..probes import Probe
from ..probes.opinfo import operators
from . import samples
from .observing import Calls, observing

# On the idle runtime they would loop for ever, until a kernel reports its progress.
_ENDLESS_WHEN_IDLE = ("linalg.ldl_",)


def swept_operators() -> dict[str, Any]:
    return {name: op for name, op in operators().items() if not name.startswith(_ENDLESS_WHEN_IDLE)}


def samples_of(op: Any, dtype: torch.dtype) -> list[samples.Arguments]:
    has_gradient = op.supports_autograd and samples.is_differentiable(dtype)
    drawn = samples.draw(lambda: op.sample_inputs("cpu", dtype, requires_grad=has_gradient))
    return [samples.arguments_of(sample) for sample in drawn]


def bind(op: Any, arguments: samples.Arguments) -> Callable[[], Any]:
    args, kwargs = arguments
    if op.is_factory_function:
        kwargs = kwargs | {"device": "cuda"}
    return partial(op, *args, **kwargs)


def _run(op: Any, dtype: torch.dtype) -> Calls:
    with observing() as observer:
        for number, on_cpu in enumerate(samples_of(op, dtype)):
            arguments = samples.to_cuda(on_cpu)
            observer.both_ways(str(number), bind(op, arguments), arguments)
    return observer.calls


def probes() -> Iterator[Probe]:
    for name, op in swept_operators().items():
        for dtype in samples.DTYPES:
            yield Probe(f"{name} {describe(dtype)}", partial(_run, op, dtype))
