"""Failures that only a kernel can find. Each may end the device's use, so each has a process."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..outcome import attempt
from . import Probe
from .common import Programs, index, ones

PROGRAMS: Programs = {
    "cross_entropy with a large label": lambda: F.cross_entropy(ones(1, 3), index(7)),
    "cross_entropy with an ignored label": lambda: F.cross_entropy(ones(1, 3), index(-100)),
    "binary_cross_entropy above 1": lambda: F.binary_cross_entropy(ones(2) * 2, ones(2)),
    "embedding": lambda: F.embedding(index(7), ones(3, 2)),
    "index": lambda: ones(3)[index(7)],
    "index_select": lambda: ones(3).index_select(0, index(7)),
    "gather": lambda: ones(3).gather(0, index(-1)),
    "scatter": lambda: ones(3).scatter(0, index(7), 1.0),
    "one_hot": lambda: F.one_hot(index(7), 3),
    "multinomial of NaN": lambda: (ones(3) * torch.nan).multinomial(1),
    "bernoulli above 1": lambda: torch.bernoulli(ones(3) * 2),
    "_assert_async": lambda: torch._assert_async(index(0)),
}


def _run(program: Callable[[], Any]) -> Any:
    # A race decides whether the call or the wait reports the failure, so they are one step.
    def run_and_wait() -> None:
        program()
        torch.cuda.synchronize()

    return {"call and wait": attempt(run_and_wait), "later": attempt(lambda: ones(1).item())}


def probes() -> Iterator[Probe]:
    return (Probe(name, partial(_run, program), alone=True) for name, program in PROGRAMS.items())
