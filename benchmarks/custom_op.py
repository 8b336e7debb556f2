"""What `openreg.library.custom_op` adds to a call."""

import timeit

import torch

import openreg.library
from benchmarks.speed import median_ratio
from benchmarks.table import header, row

CALLS = 500


def negate(x: torch.Tensor) -> torch.Tensor:
    return -x


def report(budget: float) -> None:
    ours = openreg.library.custom_op(negate)
    plain = torch.library.custom_op("benchmarks::negate", negate, mutates_args=())
    x = torch.ones(4, device="openreg")
    ratio = median_ratio(
        lambda: timeit.timeit(lambda: ours(x), number=CALLS),
        lambda: timeit.timeit(lambda: plain(x), number=CALLS),
        budget,
    )
    header("Custom operators", "Target", "Measured")
    row("a call, over torch's `custom_op`", 1.1, f"{ratio:.2f}")
