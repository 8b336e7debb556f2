"""A compiled step on the device, against the same step compiled for the CPU."""

from typing import Any

import torch
from torch import nn

from benchmarks.speed import compare_each, thread_columns
from benchmarks.table import header, row
from benchmarks.workloads import Step, Workload, training


def compiled_transformer(device: str) -> Step:
    layers = (nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(4))
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(128 * 256, 10))
    compiled: Any = torch.compile(model, fullgraph=True)
    return training(compiled, torch.randn(8, 128, 256), 10, device)


def report(budget: float) -> None:
    workload = Workload("transformer training step", compiled_transformer, 1.15)
    columns = thread_columns()
    header("Compiled, device time over CPU time", "CPU, 1 thread", "Target", *columns)
    cpu_time, ratios = compare_each(workload, ["allow"], columns.values(), budget)
    row(workload.name, cpu_time, workload.target, *ratios)
