"""What deterministic mode refuses, forward and backward."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..outcome import attempt
from . import Probe
from .common import Programs, index, ones

PROGRAMS: Programs = {
    "cumsum": lambda: ones(4, grad=True).cumsum(0),
    "median with indices": lambda: ones(4, grad=True).median(0).values,
    "kthvalue": lambda: ones(4, grad=True).kthvalue(1).values,
    "histc": lambda: ones(4).histc(),
    "bincount": lambda: index(0, 1).bincount(),
    "bincount with weights": lambda: index(0, 1).bincount(ones(2)),
    "put_": lambda: ones(4).put_(index(0), ones(1)),
    "put_ accumulating": lambda: ones(4).put_(index(0), ones(1), accumulate=True),
    "index_add": lambda: ones(4, grad=True).index_add(0, index(0), ones(1)),
    "index_reduce": lambda: ones(4, grad=True).index_reduce(0, index(0), ones(1), "prod"),
    "gather": lambda: ones(4, grad=True).gather(0, index(0)),
    "scatter_add": lambda: ones(4, grad=True).scatter_add(0, index(0), ones(1)),
    "scatter_reduce": lambda: ones(4, grad=True).scatter_reduce(0, index(0), ones(1), "prod"),
    "mm": lambda: ones(4, 4, grad=True) @ ones(4, 4),
    "conv2d": lambda: F.conv2d(ones(1, 1, 4, 4, grad=True), ones(1, 1, 3, 3)),
    "grid_sample": lambda: F.grid_sample(ones(1, 1, 4, 4, grad=True), ones(1, 2, 2, 2)),
    "avg_pool3d": lambda: F.avg_pool3d(ones(1, 4, 4, 4, grad=True), 2),
    "max_pool3d": lambda: F.max_pool3d(ones(1, 4, 4, 4, grad=True), 2),
    "adaptive_avg_pool2d": lambda: F.adaptive_avg_pool2d(ones(1, 4, 4, grad=True), 3),
    "adaptive_avg_pool3d": lambda: F.adaptive_avg_pool3d(ones(1, 4, 4, 4, grad=True), 3),
    "adaptive_max_pool2d": lambda: F.adaptive_max_pool2d(ones(1, 4, 4, grad=True), 3),
    "fractional_max_pool2d": lambda: F.fractional_max_pool2d(ones(1, 4, 4, grad=True), 2, 2),
    "max_unpool1d": lambda: F.max_unpool1d(ones(1, 2, grad=True), index(0, 2)[None], [2]),
    "nll_loss": lambda: F.nll_loss(ones(1, 3, grad=True), index(0)),
    "nll_loss of an image": lambda: F.nll_loss(ones(1, 3, 1, 1, grad=True), index(0)[None, None]),
    "ctc_loss": lambda: F.ctc_loss(ones(4, 1, 3, grad=True), index(1)[None], index(4), index(1)),
    "embedding_bag": lambda: F.embedding_bag(index(0, 1)[None], ones(2, 2, grad=True), mode="max"),
}

RANKS = {"nearest": 2, "area": 2, "linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def _interpolate(mode: str, rank: int) -> Any:
    return F.interpolate(ones(1, 1, *[4] * rank, grad=True), 6, mode=mode)


def _pad(mode: str, rank: int) -> Any:
    return F.pad(ones(1, 1, *[4] * rank, grad=True), [1, 1] * rank, mode=mode)


def _run(program: Callable[[], torch.Tensor]) -> Any:
    torch.use_deterministic_algorithms(True)
    try:
        result = program()
        return {"backward": attempt(result.sum().backward)} if result.requires_grad else result
    finally:
        torch.use_deterministic_algorithms(False)


def probes() -> Iterator[Probe]:
    for name, program in PROGRAMS.items():
        yield Probe(name, partial(_run, program))
    for mode, rank in RANKS.items():
        yield Probe(f"interpolate {mode}", partial(_run, partial(_interpolate, mode, rank)))
    for mode in ("reflect", "replicate"):
        for rank in (1, 2, 3):
            yield Probe(f"pad {mode} {rank}d", partial(_run, partial(_pad, mode, rank)))
