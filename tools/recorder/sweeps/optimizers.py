"""Two steps of each optimizer in torch's database, in each of its implementations."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import describe
from ..probes import Probe
from . import samples
from .observing import Calls, observing

_DTYPES = (torch.float32, torch.bfloat16, torch.complex64)
_SHAPES = ((64, 96), (96, 32), (3, 5))


def _run(info: Any, dtype: torch.dtype, implementation: dict[str, bool]) -> Calls:
    with observing() as observer:
        for number, sample in enumerate(info.optim_inputs_func(device="cuda", dtype=dtype)):
            weights = [torch.ones(shape, dtype=dtype).cuda().requires_grad_() for shape in _SHAPES]
            for weight in weights:
                weight.grad = torch.ones_like(weight)
            options = copy.deepcopy(sample.kwargs) | implementation
            make = partial(info.optim_cls, weights, **options)
            if optimizer := observer.call(f"{number} made", make):
                observer.call(f"{number} first step", optimizer.step, weights)
                observer.call(f"{number} second step", optimizer.step, weights)
    return observer.calls


def probes() -> Iterator[Probe]:
    for info in samples.database("common_optimizers", "optim_db"):
        if info.step_requires_closure or info.only_supports_sparse_grads:
            continue  # Their steps depend on values.
        implementations: dict[str, dict[str, bool]] = {"default": {}}
        for name in sorted({"foreach", "fused"} & set(info.supported_impls)):
            implementations |= {name: {name: True}, f"not {name}": {name: False}}
        for dtype in _DTYPES:
            for name, options in implementations.items():
                title = f"{info.name} {describe(dtype)} {name}"
                yield Probe(title, partial(_run, info, dtype, options))
