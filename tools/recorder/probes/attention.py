"""Which attention kernels accept an input, and which one is chosen."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.backends import cuda
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..outcome import attempt_with_warnings, describe
from . import Probe
from .common import ones


@dataclasses.dataclass
class Case:
    width: int = 64
    value_width: int | None = None
    key_heads: int = 4
    key_length: int = 16
    mask: bool = False
    causal: bool = False
    dropout: float = 0.0
    grad: bool = False
    strided: bool = False
    batched: bool = True


CASES = {
    "plain": Case(),
    "with gradients": Case(grad=True),
    "causal": Case(causal=True),
    "causal, longer keys": Case(causal=True, key_length=32),
    "one key": Case(key_length=1),
    "masked": Case(mask=True),
    "dropout": Case(dropout=0.5),
    "grouped": Case(key_heads=2),
    "narrower values": Case(value_width=32),
    "strided": Case(strided=True),
    "unbatched": Case(batched=False),
    "width 20": Case(width=20),
    "width 256": Case(width=256),
    "width 256 with gradients": Case(width=256, grad=True),
    "width 512": Case(width=512),
}
FUSED = (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION)


def _arguments(case: Case, dtype: torch.dtype) -> tuple[Any, ...]:
    def make(heads: int, length: int, width: int) -> torch.Tensor:
        tensor = ones(2, heads, length, width, dtype=dtype, grad=case.grad)
        tensor = tensor.mT.contiguous().mT if case.strided else tensor
        return tensor if case.batched else tensor[0]

    return (
        make(4, 16, case.width),
        make(case.key_heads, case.key_length, case.width),
        make(case.key_heads, case.key_length, case.value_width or case.width),
        ones(16, case.key_length, dtype=dtype) if case.mask else None,
        case.dropout,
        case.causal,
    )


def _choice(case: Case, dtype: torch.dtype) -> Any:
    arguments, grouped = _arguments(case, dtype), case.key_heads != 4
    params = cuda.SDPAParams(*arguments, grouped)  # type: ignore[call-arg]  # The stub is bare.
    return {
        "chosen": SDPBackend(torch._fused_sdp_choice(*arguments, enable_gqa=grouped)).name,
        "flash": cuda.can_use_flash_attention(params),
        "efficient": cuda.can_use_efficient_attention(params),
        "cudnn": cuda.can_use_cudnn_attention(params),
    }


def _forced(case: Case, dtype: torch.dtype, backend: SDPBackend) -> Any:
    attend = partial(F.scaled_dot_product_attention, enable_gqa=case.key_heads != 4)
    with sdpa_kernel(backend):
        return attempt_with_warnings(partial(attend, *_arguments(case, dtype)))


def probes() -> Iterator[Probe]:
    for name, case in CASES.items():
        for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
            yield Probe(f"choice, {describe(dtype)}, {name}", partial(_choice, case, dtype))
        for dtype in (torch.float16, torch.float32):
            for backend in FUSED:
                title = f"{backend.name}, {describe(dtype)}, {name}"
                yield Probe(title, partial(_forced, case, dtype, backend))
