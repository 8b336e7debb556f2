"""What CUDA mode adds to a step."""

import contextlib
import statistics
import timeit

import openreg
from benchmarks.speed import rounds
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
