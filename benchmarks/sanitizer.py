"""What the sanitizer adds to a step, in time and in memory."""

import contextlib
import timeit

import torch

import openreg
from benchmarks.footprint import status_bytes
from benchmarks.speed import median_ratio
from benchmarks.table import header, row
from benchmarks.workloads import WORKLOADS, Workload, training

STEPS = 3


def time_ratio(workload: Workload, budget: float) -> float:
    """Sanitized over unsanitized time."""
    step = workload.build("openreg")

    def seconds(mode: contextlib.AbstractContextManager[object]) -> float:
        with mode:
            step()  # The first one meets every tensor for the first time.
            return timeit.timeit(step, number=STEPS)

    return median_ratio(
        lambda: seconds(openreg.sanitize()), lambda: seconds(contextlib.nullcontext()), budget
    )


def memory_growth_mib() -> float:
    """Resident memory gained from step 1,000 to step 10,000, with no sync to prune the records."""
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 2))
    step = training(model, torch.randn(4, 8), 2, "openreg")
    with openreg.sanitize():
        timeit.timeit(step, number=1_000)
        before = status_bytes("VmRSS")
        timeit.timeit(step, number=9_000)
        return (status_bytes("VmRSS") - before) / 2**20


def report(budget: float) -> None:
    torch.set_num_threads(1)
    header("Sanitizer", "Target", "1 thread")
    for workload in WORKLOADS:
        if "training" in workload.name:
            ratio = time_ratio(workload, budget)
            row(f"{workload.name}, over unsanitized", 1.3, f"{ratio:.2f}")
    row("memory gained over ten times the steps", "flat", f"{memory_growth_mib():.1f} MiB")
