"""Device time over CPU time for recurrent layers."""

import functools
import itertools
import math
from collections.abc import Callable

import torch
from torch import nn

from benchmarks import speed
from benchmarks.table import header, row
from benchmarks.workloads import Step, Workload

STEPS = 50
SIZES = [(4, 32), (32, 256)]  # Batch and width.
LAYERS: dict[str, Callable[[int], nn.Module]] = {
    "LSTM": lambda width: nn.LSTM(width, width),
    "LSTM with projections": lambda width: nn.LSTM(width, width, proj_size=16),
    "GRU": lambda width: nn.GRU(width, width),
}


def build(name: str, batch: int, width: int, train: bool, device: str) -> Step:
    layer, x = LAYERS[name](width).to(device), torch.randn(STEPS, batch, width).to(device)
    if train:
        return lambda: layer(x)[0].sum().backward()
    return torch.no_grad()(lambda: layer(x))


def report(budget: float) -> None:
    torch.set_num_threads(1)
    header("Recurrent layer", "Batch", "Width", "Inference", "With backward")
    for name, (batch, width) in itertools.product(LAYERS, SIZES):
        steps = (functools.partial(build, name, batch, width, train) for train in (False, True))
        results = (speed.compare(Workload(name, step, math.inf), "allow", budget) for step in steps)
        row(name, batch, width, *(f"{ratio:.2f}" for _, ratio in results))
