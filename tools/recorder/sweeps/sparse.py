"""OpInfo's samples in each sparse layout that an operator has."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import describe
from ..probes import Probe
from . import samples
from .observing import Calls, observing
from .operators import bind, swept_operators

_LAYOUTS = (
    torch.sparse_coo,
    torch.sparse_csr,
    torch.sparse_csc,
    torch.sparse_bsr,
    torch.sparse_bsc,
)
_DTYPES = (torch.float32, torch.float16, torch.int64)
_SAMPLES = 12


def _run(op: Any, layout: torch.layout, dtype: torch.dtype) -> Calls:
    drawn = samples.draw(lambda: op.sample_inputs_sparse(layout, "cpu", dtype))
    step = max(1, len(drawn) // _SAMPLES)
    with observing() as observer:
        for number in range(0, len(drawn), step):
            if hasattr(drawn[number], "input"):  # The others are errors on the CPU.
                arguments = samples.to_cuda(samples.arguments_of(drawn[number]))
                observer.call(str(number), bind(op, arguments), arguments)
    return observer.calls


def probes() -> Iterator[Probe]:
    for name, op in swept_operators().items():
        for layout in filter(op.supports_sparse_layout, _LAYOUTS):
            for dtype in _DTYPES:
                title = f"{name} {describe(layout)} {describe(dtype)}"
                yield Probe(title, partial(_run, op, layout, dtype))
