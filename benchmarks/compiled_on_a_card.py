"""A step whose Triton kernels Inductor wrote for a card, against the CPU's eager step."""

import contextlib
import os
import subprocess
import sys

import torch

import openreg
from benchmarks.speed import median_ratio, seconds
from benchmarks.table import header, row
from benchmarks.workloads import transformer


def ratio(is_sanitized: bool, budget: float) -> float:
    eager = transformer("cpu")
    with openreg.as_cuda(), openreg.sanitize() if is_sanitized else contextlib.nullcontext():
        compiled = transformer("cuda", compiled=True)
        for step in (eager, compiled):
            seconds(step, 2)
        return median_ratio(lambda: seconds(compiled, 1), lambda: seconds(eager, 1), budget)


def report(budget: float) -> None:
    """A card is chosen once, so this starts a process for it."""
    header("Compiled on an A100, over the CPU's eager step", "Targets", "Plain", "Sanitized")
    command = [sys.executable, "-m", __name__, str(budget)]
    subprocess.run(command, env=os.environ | {"OPENREG_GPU": "a100"}, check=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    ratios = (ratio(is_sanitized, float(sys.argv[1])) for is_sanitized in (False, True))
    row("transformer training step, 1 thread", "1.5, 2", *(f"{each:.2f}" for each in ratios))
