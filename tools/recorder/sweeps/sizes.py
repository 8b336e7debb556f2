"""Sizes near CUDA's limits: 65,535 blocks along a grid's later axes, and 2^31 elements."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..probes import Probe
from .cases import Case, probes_from, zeros

_half = partial(zeros, dtype=torch.float16)
_long = partial(zeros, dtype=torch.int64)

# Each takes a batch of images, as `[batch, channels, height, width]`.
_OF_IMAGES: dict[str, Callable[[Tensor], Any]] = {
    **{
        f"pad_{mode}": partial(F.pad, pad=(1, 1, 1, 1), mode=mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    },
    **{
        f"pad1d_{mode}": lambda x, mode=mode: F.pad(x.flatten(2), (1, 1), mode)
        for mode in ("reflect", "replicate")
    },
    **{
        f"pad3d_{mode}": lambda x, mode=mode: F.pad(x.unsqueeze(2), (1, 1, 1, 1, 0, 0), mode)
        for mode in ("reflect", "replicate")
    },
    **{
        f"interpolate_{mode}": partial(F.interpolate, scale_factor=1.5, mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
    },
    "interpolate_antialias": partial(F.interpolate, size=1, mode="bilinear", antialias=True),
    "interpolate_linear": lambda x: F.interpolate(x.flatten(2), scale_factor=1.5, mode="linear"),
    "interpolate_nearest1d": lambda x: F.interpolate(x.flatten(2), scale_factor=1.5),
    "interpolate_trilinear": lambda x: F.interpolate(x[:, :, None], None, 1.5, "trilinear"),
    "interpolate_nearest3d": lambda x: F.interpolate(x[:, :, None], scale_factor=1.5),
    "max_pool2d": partial(F.max_pool2d, kernel_size=2),
    "avg_pool2d": partial(F.avg_pool2d, kernel_size=2),
    "max_pool3d": lambda x: F.max_pool3d(x[:, :, None], (1, 2, 2)),
    "avg_pool3d": lambda x: F.avg_pool3d(x[:, :, None], (1, 2, 2)),
    "adaptive_avg_pool2d": partial(F.adaptive_avg_pool2d, output_size=2),
    "adaptive_max_pool2d": partial(F.adaptive_max_pool2d, output_size=2),
    "adaptive_avg_pool3d": lambda x: F.adaptive_avg_pool3d(x[:, :, None], (1, 2, 2)),
    "adaptive_max_pool3d": lambda x: F.adaptive_max_pool3d(x[:, :, None], (1, 2, 2)),
    "fractional_max_pool2d": partial(F.fractional_max_pool2d, kernel_size=2, output_size=1),
    "conv2d": lambda x: F.conv2d(x, _half(1, x.size(1), 1, 1)),
    "conv2d_depthwise": lambda x: F.conv2d(x, _half(x.size(1), 1, 2, 2), groups=x.size(1)),
    "conv_transpose2d": lambda x: F.conv_transpose2d(x, _half(x.size(1), 1, 1, 1)),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "instance_norm": F.instance_norm,
    "group_norm": partial(F.group_norm, num_groups=1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[1:]),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[-1:]),
    "grid_sample": lambda x: F.grid_sample(x, _half(len(x), 2, 2, 2), align_corners=False),
    "unfold": partial(F.unfold, kernel_size=2, stride=2),
    "softmax": partial(torch.softmax, dim=1),
    "softmax_rows": partial(torch.softmax, dim=-1),
    "cross_entropy": lambda x: F.cross_entropy(x, _long(len(x), *x.shape[2:])),
    "cross_entropy_rows": lambda x: F.cross_entropy(x.flatten(1), _long(len(x))),
    "dropout": F.dropout,
    "cumsum": partial(torch.cumsum, dim=0),
    "cumsum_flat": lambda x: x.flatten().cumsum(0),
    "cummax": partial(torch.cummax, dim=1),
    "sort": partial(torch.sort, dim=1),
    "sort_flat": lambda x: x.flatten().sort(),
    "topk": lambda x: x.flatten().topk(2),
    "kthvalue": lambda x: x.flatten().kthvalue(2),
    "multinomial": lambda x: x.flatten(1).multinomial(1),
    "sum": torch.sum,
    "argmax": partial(torch.argmax, dim=0),
    "cat": lambda x: torch.cat([x, x], 1),
    "flip": partial(torch.flip, dims=(0,)),
    "roll": partial(torch.roll, shifts=1, dims=0),
    "triu": torch.triu,
    "bmm": lambda x: x.flatten(0, 1) @ _half(len(x) * x.size(1), x.size(3), 1),
    "mv": lambda x: x.flatten()[None] @ x.flatten()[:, None],
    "cdist": lambda x: torch.cdist(x.flatten(0, 1).float(), zeros(1, 2, x.size(3)), p=1),
    "index": lambda x: x[_long(len(x))],
    "gather": lambda x: x.gather(0, _long(1, *x.shape[1:])),
    "embedding": lambda x: F.embedding(_long(len(x)), x.flatten(1)),
}
_SHAPES = {
    "batch 65535": (65535, 2, 4, 4),
    "batch 65536": (65536, 2, 4, 4),
    "channels 65535": (2, 65535, 4, 4),
    "channels 65536": (2, 65536, 4, 4),
    "height 65536": (2, 2, 65536, 4),
    "height 600000": (2, 2, 600_000, 4),
    "width 600000": (2, 2, 4, 600_000),
    "2^30 elements": (16, 64, 1024, 1024),
    "2^31 elements": (32, 64, 1024, 1024),
    "2^31 in one image": (1, 128, 4096, 4096),
}


def _of_images(function: Callable[[Tensor], Any]) -> Iterator[Case]:
    for name, shape in _SHAPES.items():
        for layout in (torch.contiguous_format, torch.channels_last):
            images = torch.empty(shape, dtype=torch.float16, device="cuda", memory_format=layout)
            suffix = ", channels last" if layout == torch.channels_last else ""
            yield f"{name}{suffix}", partial(function, images.requires_grad_())
            del images


def _attention() -> Iterator[Case]:
    for size in (65535, 65536):
        for name, shape in (("batch", (size, 1, 2, 8)), ("heads", (1, size, 2, 8))):
            for dtype in (torch.float16, torch.float32):
                for dropout in (0.0, 0.5):
                    query = zeros(*shape, dtype=dtype, grad=True)
                    call = partial(
                        F.scaled_dot_product_attention, query, query, query, None, dropout
                    )
                    yield f"{name} {size} {dtype} {dropout}", call


def probes() -> Iterator[Probe]:
    makers: dict[str, Any] = {name: partial(_of_images, each) for name, each in _OF_IMAGES.items()}
    return probes_from(makers | {"attention": _attention})
