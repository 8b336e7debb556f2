"""What `openreg.library.custom_op` adds to a call."""

import statistics
import timeit

import torch

import openreg.library
from benchmarks.speed import rounds
from benchmarks.table import header, row

CALLS = 500


def negate(x: torch.Tensor) -> torch.Tensor:
    return -x


def report(budget: float) -> None:
    ours = openreg.library.custom_op(negate)
    plain = torch.library.custom_op("benchmarks::negate", negate, mutates_args=())
    x = torch.ones(4, device="openreg")

    def ratio() -> float:
        mine = timeit.timeit(lambda: ours(x), number=CALLS)
        return mine / timeit.timeit(lambda: plain(x), number=CALLS)

    header("Custom operators", "Target", "Measured")
    row("a call, over torch's `custom_op`", 1.1, f"{statistics.median(rounds(ratio, budget)):.2f}")
