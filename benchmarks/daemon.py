"""Device time over CPU time, with the fallback's kernels in the device process."""

import torch

from benchmarks import speed
from benchmarks.table import header, row
from benchmarks.workloads import WORKLOADS
from openreg._C import daemon

TARGETS = {"transformer training step": 2.0, "one-token decode": "none"}


def report(budget: float) -> None:
    counts = sorted({1, torch.get_num_threads()})
    header("Daemon time over CPU time", "Target", *(f"{n} thread{'s' * (n > 1)}" for n in counts))
    was_enabled = daemon.exchange_enabled(True)
    for workload in WORKLOADS:
        if workload.name in TARGETS:
            ratios = []
            for count in counts:
                torch.set_num_threads(count)
                ratios.append(f"{speed.compare(workload, 'allow', budget)[1]:.2f}")
            row(workload.name, TARGETS[workload.name], *ratios)
    daemon.exchange_enabled(was_enabled)
