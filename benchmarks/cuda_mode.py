"""What CUDA mode adds to a step."""

import contextlib
import statistics
import timeit

import torch

import openreg
from benchmarks.speed import rounds
from benchmarks.table import header, row
from benchmarks.workloads import decode

STEPS = 5


def decode_ratio(budget: float) -> float:
    """One-token decode in the mode over the same outside it: the median of alternating pairs."""
    step = decode("openreg")

    def seconds(mode: contextlib.AbstractContextManager[None]) -> float:
        with mode:
            return min(timeit.repeat(step, number=1, repeat=STEPS))

    ratios = rounds(lambda: seconds(openreg.as_cuda()) / seconds(contextlib.nullcontext()), budget)
    return statistics.median(ratios)


def report(budget: float) -> None:
    torch.set_num_threads(1)
    header("Time in CUDA mode over time outside it", "Target", "1 thread")
    row("one-token decode", 1.1, f"{decode_ratio(budget):.2f}")
