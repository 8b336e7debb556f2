"""What CUDA's rules cost on a card, for small operators and for products in TF32."""

# ruff: noqa: SIM905  # A list would take a line for each name.

import contextlib
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import openreg
from benchmarks.speed import fastest, median_ratio
from benchmarks.table import header, row

_UNARY = (
    "abs neg exp log sqrt sin tanh sigmoid relu clone sum mean amax argmax tril argsort".split()
)
_BINARY = "add sub mul div pow maximum eq lt matmul atan2".split()
_ALONG_ROWS = "softmax log_softmax cumsum logsumexp var sort".split()
# Each takes a matrix, and indices into it.
_OTHERS: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "cat": lambda x, _: torch.cat([x, x]),
    "stack": lambda x, _: torch.stack([x, x]),
    "clamp": lambda x, _: x.clamp(0, 0.5),
    "where": lambda x, _: torch.where(x > 0.5, x, x),
    "masked_fill": lambda x, _: x.masked_fill(x > 0.5, 0),
    "topk": lambda x, _: x.topk(4),
    "flip": lambda x, _: x.flip(0),
    "half": lambda x, _: x.half(),
    "pad": lambda x, _: F.pad(x, (1, 1)),
    "gelu": lambda x, _: F.gelu(x),
    "silu": lambda x, _: F.silu(x),
    "linear": lambda x, _: F.linear(x, x, x[0]),
    "layer_norm": lambda x, _: F.layer_norm(x, (32,)),
    "index": lambda x, index: x[index],
    "index_select": lambda x, index: x.index_select(0, index),
    "gather": lambda x, index: x.gather(0, index[None]),
    "embedding": lambda x, index: F.embedding(index, x),
    "cross_entropy": F.cross_entropy,
}


def small_calls(device: str) -> dict[str, Callable[[], Any]]:
    x, index = torch.rand(32, 32).to(device), torch.randperm(32).to(device)
    return {
        **{name: partial(getattr(torch, name), x) for name in _UNARY},
        **{name: partial(getattr(torch, name), x, x) for name in _BINARY},
        **{name: partial(getattr(torch, name), x, 1) for name in _ALONG_ROWS},
        **{name: partial(call, x, index) for name, call in _OTHERS.items()},
    }


def small_ratios(budget: float) -> dict[str, float]:
    def seconds(call: Callable[[], Any]) -> Callable[[], float]:
        return lambda: min(timeit.repeat(call, number=20, repeat=3))

    on_card, on_cpu = small_calls("cuda"), small_calls("cpu")
    return {
        name: median_ratio(seconds(call), seconds(on_cpu[name]), budget / len(on_card))
        for name, call in on_card.items()
    }


def tf32_ratio(rows: int, budget: float) -> float:
    def seconds(device: str, precision: str) -> Callable[[], float]:
        x, weight = torch.randn(rows, 2048).to(device), torch.randn(4096, 2048).to(device)

        def measure() -> float:
            torch.set_float32_matmul_precision(precision)
            return fastest(lambda: F.linear(x, weight))

        return measure

    return median_ratio(seconds("cuda", "high"), seconds("cpu", "highest"), budget)


def report(budget: float) -> None:
    header("Time on an A100 in CUDA mode over the CPU's", "Target", "1 thread")
    command = [sys.executable, "-m", __name__, str(budget)]
    subprocess.run(command, env=os.environ | {"OPENREG_GPU": "a100"}, check=True)


def _measure(budget: float) -> None:
    for label, target, checks in (
        ("", 1.4, contextlib.nullcontext),
        (", under the sanitizer", 1.9, openreg.sanitize),
    ):
        with checks():
            ratios = small_ratios(budget)
        median = statistics.median(ratios.values())
        row(f"median of {len(ratios)} small operators{label}", target, f"{median:.2f}")
    for rows in (2, 16):
        row(f"TF32 product of {rows} rows by 2,048 by 4,096", 2, f"{tf32_ratio(rows, budget):.2f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with openreg.as_cuda():
        _measure(float(sys.argv[1]))
