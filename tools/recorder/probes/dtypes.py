"""Which dtypes each operator has a kernel for, and what it returns."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..outcome import describe
from . import Probe

DTYPES = (
    torch.bool,
    torch.uint8,
    torch.uint16,
    torch.int32,
    torch.int64,
    torch.float8_e4m3fn,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
    torch.complex32,
    torch.complex64,
)

# Each is given a 4 by 4 identity matrix.
OPERATORS: dict[str, Callable[[torch.Tensor], Any]] = {
    "add": lambda x: x + x,
    "remainder": lambda x: x % 2,
    "bitwise_and": lambda x: x & x,
    "exp": torch.exp,
    "erfinv": torch.erfinv,
    "sum": torch.sum,
    "mean": torch.mean,
    "argmax": torch.argmax,
    "median": torch.median,
    "cumsum": lambda x: x.cumsum(0),
    "sort": torch.sort,
    "topk": lambda x: x.topk(2),
    "unique": torch.unique,
    "nonzero": torch.nonzero,
    "histc": torch.histc,
    "histogram": lambda x: torch.histogram(x, 4),
    "mm": lambda x: x @ x,
    "bmm": lambda x: x[None].bmm(x[None]),
    "dot": lambda x: x[0].dot(x[0]),
    "cdist": lambda x: torch.cdist(x, x),
    "inv": torch.linalg.inv,
    "cholesky": torch.linalg.cholesky,
    "fft": torch.fft.fft,
    "softmax": lambda x: x.softmax(0),
    "gelu": F.gelu,
    "layer_norm": lambda x: F.layer_norm(x, [4]),
    "conv2d": lambda x: F.conv2d(x[None, None], x[None, None]),
    "max_pool2d": lambda x: F.max_pool2d(x[None], 2),
    "avg_pool2d": lambda x: F.avg_pool2d(x[None], 2),
    "avg_pool3d": lambda x: F.avg_pool3d(x[None, None], 1),
    "nearest": lambda x: F.interpolate(x[None, None], 8),
    "bilinear": lambda x: F.interpolate(x[None, None], 8, mode="bilinear"),
    "uniform_": lambda x: x.uniform_(),
}


def _run(operator: Callable[[torch.Tensor], Any], dtype: torch.dtype) -> Any:
    return operator(torch.eye(4).to(dtype).cuda())


def probes() -> Iterator[Probe]:
    for name, operator in OPERATORS.items():
        for dtype in DTYPES:
            yield Probe(f"{name} {describe(dtype)}", partial(_run, operator, dtype))
