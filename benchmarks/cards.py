"""What a card's random numbers cost. A card is chosen once, so this starts a process for it."""

import os
import subprocess
import sys

import torch

from benchmarks.speed import fastest, median_ratio
from benchmarks.table import header, row

SIZE = 16 * 2**20


def randn_ratio(threads: int, budget: float) -> float:
    torch.set_num_threads(threads)
    return median_ratio(
        lambda: fastest(lambda: torch.randn(SIZE, device="openreg")),
        lambda: fastest(lambda: torch.randn(SIZE)),
        budget,
    )


def report(budget: float) -> None:
    header("Time on an A100 over the CPU's", "Target", "1 thread", "2 threads")
    command = [sys.executable, "-m", __name__, str(budget)]
    subprocess.run(command, env=os.environ | {"OPENREG_GPU": "a100"}, check=True)


if __name__ == "__main__":
    ratios = (randn_ratio(threads, float(sys.argv[1])) for threads in (1, 2))
    row("randn of 16M", 1.5, *(f"{ratio:.2f}" for ratio in ratios))
