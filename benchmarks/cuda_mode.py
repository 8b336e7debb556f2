"""What CUDA mode adds to a step."""

import torch

import openreg
from benchmarks.speed import fastest, median_ratio
from benchmarks.table import header, row
from benchmarks.workloads import decode


def decode_ratio(budget: float) -> float:
    step = decode("openreg")

    def as_cuda() -> float:
        with openreg.as_cuda():
            return fastest(step)

    return median_ratio(as_cuda, lambda: fastest(step), budget)


def report(budget: float) -> None:
    torch.set_num_threads(1)
    header("Time in CUDA mode over time outside it", "Target", "1 thread")
    row("one-token decode", 1.1, f"{decode_ratio(budget):.2f}")
