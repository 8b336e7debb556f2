"""How far float32 products are from float64, with each setting of TF32."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..outcome import estimate
from . import Probe
from .common import setting

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

PRODUCTS: dict[str, tuple[Product, list[int], list[int]]] = {
    "mm": (torch.mm, [256, 256], [256, 256]),
    "bmm": (torch.bmm, [4, 128, 128], [4, 128, 128]),
    "mv": (torch.mv, [256, 256], [256]),
    "linear": (F.linear, [4, 64, 256], [256, 256]),
    "conv1d": (F.conv1d, [8, 64, 128], [64, 64, 3]),
    "conv2d": (F.conv2d, [8, 64, 32, 32], [64, 64, 3, 3]),
    "conv2d of 3 channels": (F.conv2d, [8, 3, 32, 32], [64, 3, 3, 3]),
    "conv2d depthwise": (partial(F.conv2d, groups=64), [8, 64, 32, 32], [64, 1, 3, 3]),
    "conv3d": (F.conv3d, [2, 32, 8, 8, 8], [32, 32, 3, 3, 3]),
    "conv_transpose2d": (F.conv_transpose2d, [8, 64, 16, 16], [64, 64, 3, 3]),
}


def _run(name: str, allow: bool | None) -> Any:
    product, *shapes = PRODUCTS[name]
    a, b = (torch.randn(shape) for shape in shapes)
    exact = product(a.double(), b.double())
    with contextlib.ExitStack() as stack:
        if allow is not None:
            for library in (torch.backends.cuda.matmul, torch.backends.cudnn):
                stack.enter_context(setting(library, "allow_tf32", allow))
        result = product(a.cuda(), b.cuda()).cpu()
    error = float((result - exact).abs().max() / exact.abs().max())
    # TF32 is near -3.5 and float32 near -6.5. The order of a sum moves either by less than 1.
    return {"log10 of the error": estimate(math.log10(max(error, 1e-12)), within=1.0)}


def probes() -> Iterator[Probe]:
    for label, allow in (("by default", None), ("allowed", True), ("forbidden", False)):
        for name in PRODUCTS:
            yield Probe(f"{name}, TF32 {label}", partial(_run, name, allow))
