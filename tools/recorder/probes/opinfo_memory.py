"""The bytes that each operator allocates beyond its inputs: at its peak, and for its result."""

import gc
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from . import Probe
from .opinfo import Call, operators


def _run(op: Any) -> Any:
    call = Call(op)
    call.bind()()  # Workspaces that libraries keep would be charged to whichever probe came first.
    program = call.bind()
    gc.disable()  # A collection could free an earlier probe's tensors.
    try:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = program()
        torch.cuda.synchronize()
        kept = torch.cuda.memory_allocated() - before
        del result
        return {"peak": torch.cuda.max_memory_allocated() - before, "kept": kept}
    finally:
        gc.enable()


def probes() -> Iterator[Probe]:
    return (Probe(name, partial(_run, op)) for name, op in operators().items())
