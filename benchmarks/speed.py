"""Device time over CPU time."""

import statistics
import time
import timeit

import torch

from benchmarks.workloads import Step, Workload
from openreg._testing import fallback_mode

SAMPLE_SECONDS = 0.02
FEWEST_ROUNDS = 7


def _seconds(step: Step, repeats: int) -> float:
    start = time.perf_counter()
    timeit.timeit(step, number=repeats)
    torch.accelerator.synchronize()
    return (time.perf_counter() - start) / repeats


def compare(workload: Workload, mode: str, budget: float) -> tuple[float, float]:
    """The CPU's seconds per step, and the device's ratio to them.

    The two take turns, and the ratio is the median over the pairs, so that a change in the
    machine's load affects both sides of a pair alike.
    """
    steps = []
    for device in ("cpu", "openreg"):
        torch.manual_seed(0)
        steps.append(workload.build(device))
    pairs: list[list[float]] = []
    with fallback_mode(mode):
        for step in steps:
            _seconds(step, 3)
        repeats = max(1, round(SAMPLE_SECONDS / _seconds(steps[0], 3)))
        deadline = time.perf_counter() + budget
        while len(pairs) < FEWEST_ROUNDS or time.perf_counter() < deadline:
            pairs.append([_seconds(step, repeats) for step in steps])
    return (
        statistics.median(cpu for cpu, _ in pairs),
        statistics.median(device / cpu for cpu, device in pairs),
    )
