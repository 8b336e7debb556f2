"""A compiled step on the device, against the same step compiled for the CPU."""

import functools

from benchmarks.speed import compare_each, thread_columns
from benchmarks.table import header, row
from benchmarks.workloads import Workload, transformer


def report(budget: float) -> None:
    build = functools.partial(transformer, compiled=True)
    workload = Workload("transformer training step", build, 1.15)
    columns = thread_columns()
    header("Compiled, device time over CPU time", "CPU, 1 thread", "Target", *columns)
    cpu_time, ratios = compare_each(workload, ["allow"], columns.values(), budget)
    row(workload.name, cpu_time, workload.target, *ratios)
