"""Device time over CPU time."""

import itertools
import statistics
import time
import timeit
from collections.abc import Callable, Iterable
from typing import TypeVar

import torch

from benchmarks.table import header, row
from benchmarks.workloads import WORKLOADS, Step, Workload
from openreg._testing import fallback_mode

SAMPLE_SECONDS = 0.02
FEWEST_ROUNDS = 7

T = TypeVar("T")


def rounds(measure: Callable[[], T], budget: float) -> list[T]:
    """The results of calling `measure` for `budget` seconds, and at least `FEWEST_ROUNDS` times."""
    results: list[T] = []
    deadline = time.perf_counter() + budget
    while len(results) < FEWEST_ROUNDS or time.perf_counter() < deadline:
        results.append(measure())
    return results


def median_ratio(over: Callable[[], float], under: Callable[[], float], budget: float) -> float:
    """Of two measurements that take turns, so that a change in load affects both alike."""
    return statistics.median(rounds(lambda: over() / under(), budget))


def fastest(step: Step) -> float:
    """Seconds, for a step that is short enough to escape interruptions now and then."""
    return min(timeit.repeat(step, number=1, repeat=5))


def seconds(step: Step, repeats: int) -> float:
    start = time.perf_counter()
    timeit.timeit(step, number=repeats)
    torch.accelerator.synchronize()
    return (time.perf_counter() - start) / repeats


def compare(workload: Workload, mode: str, budget: float) -> tuple[float, float]:
    """The CPU's seconds per step, and the median of the device's ratios to them."""
    steps = []
    for device in ("cpu", "openreg"):
        torch.manual_seed(0)
        steps.append(workload.build(device))
    with fallback_mode(mode):
        for step in steps:
            seconds(step, 3)
        repeats = max(1, round(SAMPLE_SECONDS / seconds(steps[0], 3)))
        pairs = rounds(lambda: [seconds(step, repeats) for step in steps], budget)
    return (
        statistics.median(cpu for cpu, _ in pairs),
        statistics.median(device / cpu for cpu, device in pairs),
    )


def thread_columns() -> dict[str, int]:
    """The title and the thread count of each column: one thread, and all of them."""
    most = torch.get_num_threads()
    return {"1 thread": 1} | ({f"{most} threads": most} if most > 1 else {})


def compare_each(
    workload: Workload, modes: Iterable[str], counts: Iterable[int], budget: float
) -> tuple[str, list[str]]:
    """As cells: the CPU's time in the first column, and a ratio for each mode and thread count."""
    results = []
    for mode, count in itertools.product(modes, counts):
        torch.set_num_threads(count)
        results.append(compare(workload, mode, budget))
    return f"{results[0][0] * 1e3:.3g} ms", [f"{ratio:.2f}" for _, ratio in results]


def report(budget: float, workloads: list[Workload] = WORKLOADS) -> None:
    modes, columns = ("allow", "copy"), thread_columns()
    titles = [f"`{mode}`, {title}" for mode in modes for title in columns]
    header("Device time over CPU time", "CPU, 1 thread", "Target", *titles)
    for workload in workloads:
        cpu_time, ratios = compare_each(workload, modes, columns.values(), budget)
        row(workload.name, cpu_time, workload.target, *ratios)
