"""The operators that take lists of tensors, with which optimizers step."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import describe
from ..probes import Probe
from . import samples
from .observing import Calls, observing

_FAMILIES = ("unary", "binary", "pointwise", "reduce", "other")
_DTYPES = (torch.float32, torch.bfloat16, torch.complex64, torch.int64, torch.bool)
_SAMPLES = 24


def _run(op: Any, dtype: torch.dtype) -> Calls:
    drawn = samples.draw(lambda: op.sample_inputs("cpu", dtype, num_input_tensors=[3]))
    step = max(1, len(drawn) // _SAMPLES)
    with observing() as observer:
        for number in range(0, len(drawn), step):
            for way, function in (("", op.method_variant), (" in place", op.inplace_variant)):
                if function is not None:
                    args, kwargs = samples.to_cuda(samples.arguments_of(drawn[number]))
                    kwargs.pop("disable_fastpath", None)
                    observer.call(f"{number}{way}", partial(function, *args, **kwargs), args)
    return observer.calls


def probes() -> Iterator[Probe]:
    for family in _FAMILIES:
        for op in samples.database("common_methods_invocations", f"foreach_{family}_op_db"):
            for dtype in _DTYPES:
                yield Probe(f"{op.name} {describe(dtype)}", partial(_run, op, dtype))
