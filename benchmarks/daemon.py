"""Device time over CPU time, with the fallback's kernels in the device process."""

from benchmarks import speed
from benchmarks.table import header, row
from benchmarks.workloads import WORKLOADS
from openreg._C import daemon

TARGETS = {"transformer training step": 2.0, "one-token decode": "none"}


def report(budget: float) -> None:
    columns = speed.thread_columns()
    header("Daemon time over CPU time", "Target", *columns)
    was_enabled = daemon.exchange_enabled(True)
    for workload in WORKLOADS:
        if workload.name in TARGETS:
            _, ratios = speed.compare_each(workload, ["allow"], columns.values(), budget)
            row(workload.name, TARGETS[workload.name], *ratios)
    daemon.exchange_enabled(was_enabled)
