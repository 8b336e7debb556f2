"""Attention through each of CUDA's kernels: chosen, forced, and called by name."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel, varlen
from torch.nn.attention.bias import causal_lower_right

from ..outcome import describe
from ..probes import Probe
from .cases import Case, probes_from, zeros

aten = torch.ops.aten

_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_BACKENDS = {
    "chosen": [
        SDPBackend.FLASH_ATTENTION,
        SDPBackend.EFFICIENT_ATTENTION,
        SDPBackend.CUDNN_ATTENTION,
        SDPBackend.MATH,
    ],
    "flash": [SDPBackend.FLASH_ATTENTION],
    "efficient": [SDPBackend.EFFICIENT_ATTENTION],
    "cudnn": [SDPBackend.CUDNN_ATTENTION],
}
# Each changes one or two things of a plain call.
_VARIANTS: list[dict[str, Any]] = [
    {},
    *({"features": each} for each in (6, 12, 24, 128, 160, 192, 224, 256, 264)),
    {"value_features": 32},
    {"features": 192, "value_features": 128},
    *({"key_heads": each, "grouped": flag} for each in (1, 2) for flag in (False, True)),
    {"key_heads": 2, "grouped": True, "mask": "float"},
    *({"mask": each} for each in ("float", "bool", "broadcast", "learned")),
    {"mask": "float", "keys": 75},
    {"causal": True},
    {"causal": True, "keys": 200},
    {"queries": 1},
    {"queries": 1, "keys": 2048, "key_heads": 2, "grouped": True},
    {"keys": 1},
    {"queries": 300, "keys": 1100},
    {"dropout": 0.1},
    {"dropout": 0.25, "causal": True},
    {"heads_inside": True},
    {"heads_inside": True, "features": 12},
    {"offset": 1},
]


def _operand(shape: tuple[int, ...], dtype: torch.dtype, variant: dict[str, Any]) -> Tensor:
    batch, heads, length, features = shape
    if variant.get("heads_inside"):
        return zeros(batch, length, heads, features, dtype=dtype).transpose(1, 2)
    offset = variant.get("offset", 0)
    return zeros(batch * heads * length * features + offset, dtype=dtype)[offset:].view(shape)


def _operands(dtype: torch.dtype, variant: dict[str, Any], grad: bool = True) -> list[Tensor]:
    features, key_heads = variant.get("features", 64), variant.get("key_heads", 4)
    keys = variant.get("keys", 96)
    shapes = (
        (2, 4, variant.get("queries", 96), features),
        (2, key_heads, keys, features),
        (2, key_heads, keys, variant.get("value_features", features)),
    )
    return [_operand(shape, dtype, variant).requires_grad_(grad) for shape in shapes]


def _mask(kind: str | None, query: Tensor, key: Tensor) -> Tensor | None:
    if kind is None:
        return None
    rows = (1, 1, 1) if kind == "broadcast" else query.shape[:3]
    dtype = torch.bool if kind == "bool" else query.dtype
    return zeros(*rows, key.size(2), dtype=dtype, grad=kind == "learned")


def _attend(backend: str, *operands: Any, **options: Any) -> Tensor:
    if backend == "chosen":  # Naming the backends would also fix their order.
        return F.scaled_dot_product_attention(*operands, **options)
    with sdpa_kernel(_BACKENDS[backend]):
        return F.scaled_dot_product_attention(*operands, **options)


def _through_the_function(backend: str, dtype: torch.dtype) -> Iterator[Case]:
    for variant, grad in itertools.product(_VARIANTS, (False, True)):
        query, key, value = _operands(dtype, variant, grad)
        options = {
            "attn_mask": _mask(variant.get("mask"), query, key),
            "dropout_p": variant.get("dropout", 0.0),
            "is_causal": variant.get("causal", False),
            "enable_gqa": variant.get("grouped", False),
        }
        name = ",".join(f"{key}={value}" for key, value in (variant | {"grad": grad}).items())
        yield name, partial(_attend, backend, query, key, value, **options)


def _by_name(dtype: torch.dtype) -> Iterator[Case]:
    for variant in ({}, {"queries": 40}, {"features": 12}, {"key_heads": 2}, {"keys": 40}):
        operands = _operands(dtype, variant)
        lower_right = causal_lower_right(operands[0].size(2), operands[1].size(2))
        calls = {
            "lower_right": partial(F.scaled_dot_product_attention, attn_mask=lower_right),
            "flash": aten._scaled_dot_product_flash_attention,
            "efficient": partial(
                aten._scaled_dot_product_efficient_attention,
                attn_bias=None,
                compute_log_sumexp=True,
            ),
            "cudnn": partial(
                aten._scaled_dot_product_cudnn_attention, attn_bias=None, compute_log_sumexp=True
            ),
        }
        for name, function in calls.items():
            call = partial(lambda f, *each: f(*each), function, *operands)
            yield f"{name},{variant}", call


def _packed(dtype: torch.dtype) -> Iterator[Case]:
    starts = torch.tensor([0, 30, 100, 160], dtype=torch.int32).cuda()
    for features, window in itertools.product((64, 12, 256), ((-1, -1), (-1, 0), (16, 0))):
        q, k, v = (zeros(160, 4, features, dtype=dtype, grad=True) for _ in range(3))
        call = partial(varlen.varlen_attn, q, k, v, starts, starts, 70, 70, window_size=window)
        yield f"{features},{window}", call


def probes() -> Iterator[Probe]:
    makers: dict[str, Any] = {}
    for dtype in _DTYPES:
        for backend in _BACKENDS:
            makers[f"{backend} {describe(dtype)}"] = partial(_through_the_function, backend, dtype)
        makers[f"by_name {describe(dtype)}"] = partial(_by_name, dtype)
        makers[f"packed {describe(dtype)}"] = partial(_packed, dtype)
    return probes_from(makers)
