"""One call of flash attention, and what flash-attn refuses beyond what torch's operators do.

The messages are those of its `flash_api.cpp`, since programs and their tests match them.
"""

import dataclasses

import torch
from torch import Tensor

from openreg._simulator.cards import card

UNLIMITED = -1


def require(condition: bool, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def check_tensor(name: str, tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    require(tensor.dtype == dtype, f"{name} must have the same dtype as q")
    require(tensor.is_cuda, f"{name} must be on CUDA")
    require(tensor.shape == shape, f"{name} must have shape {tuple(shape)}")
    require(tensor.stride(-1) == 1, f"{name} must have contiguous last dimension")


def check_integers(name: str, tensor: Tensor | None, count: int) -> None:
    if tensor is not None:
        require(tensor.dtype == torch.int32, f"{name} must have dtype int32")
        require(tensor.is_cuda, f"{name} must be on CUDA")
        require(tensor.is_contiguous(), f"{name} must be contiguous")
        require(tensor.shape == (count,), f"{name} must have shape ({count})")


def check_operands(q: Tensor, k: Tensor, v: Tensor, query_rank: int, key_rank: int) -> None:
    require(card().has("flash_attention"), "FlashAttention only supports Ampere GPUs or newer.")
    require(
        q.dtype in (torch.float16, torch.bfloat16),
        "FlashAttention only support fp16 and bf16 data type",
    )
    require(k.dtype == q.dtype, "query and key must have the same dtype")
    require(v.dtype == q.dtype, "query and value must have the same dtype")
    for name, tensor, rank in (("q", q, query_rank), ("k", k, key_rank), ("v", v, key_rank)):
        require(tensor.is_cuda, f"{name} must be on CUDA")
        require(tensor.dim() == rank, f"{name} must have {rank} dimensions, not {tensor.dim()}")
        require(tensor.stride(-1) == 1, "Input tensor must have contiguous last dimension")
    require(q.size(-1) <= 256, "FlashAttention forward only supports head dimension at most 256")
    require(
        k.size(-2) > 0 and q.size(-2) % k.size(-2) == 0,
        "Number of heads in key/value must divide number of heads in query",
    )
    for name, tensor in (("k", k), ("v", v)):
        check_tensor(name, tensor, (*k.shape[:-1], q.size(-1)), q.dtype)


@dataclasses.dataclass
class Call:
    """`FlashBindings.cpp` reads these fields, and `Problem.h` says what they mean."""

    q: Tensor
    k: Tensor
    v: Tensor
    alibi_slopes: Tensor | None
    scale: float
    softcap: float
    most_queries: int
    most_keys: int
    dropout: float = 0
    cu_seqlens_q: Tensor | None = None
    cu_seqlens_k: Tensor | None = None
    seqused_k: Tensor | None = None
    leftpad_k: Tensor | None = None
    cache_batch_idx: Tensor | None = None
    block_table: Tensor | None = None
    keys_before: int = UNLIMITED
    keys_after: int = UNLIMITED

    @property
    def batch(self) -> int:
        return self.q.size(0) if self.cu_seqlens_q is None else self.cu_seqlens_q.numel() - 1

    def set_window(self, is_causal: bool, left: int, right: int) -> None:
        """A side that is as wide as the keys is unlimited, however many queries there are."""
        self.keys_before = left if 0 <= left < self.most_keys else UNLIMITED
        self.keys_after = right if 0 <= right < self.most_keys else UNLIMITED
        if is_causal and (self.most_queries > 1 or self.alibi_slopes is not None):
            self.keys_after = 0
        if self.keys_before != UNLIMITED and self.keys_after == UNLIMITED:
            self.keys_after = self.most_keys

    def check(self) -> None:
        """Of everything but `q`, `k` and `v`."""
        batch, heads = self.batch, self.q.size(-2)
        self.softcap = max(self.softcap, 0)
        check_integers("cu_seqlens_q", self.cu_seqlens_q, batch + 1)
        check_integers("cu_seqlens_k", self.cu_seqlens_k, batch + 1)
        require(batch > 0, "batch size must be positive")
        check_integers("seqused_k", self.seqused_k, batch)
        check_integers("leftpad_k", self.leftpad_k, batch)
        check_integers("cache_batch_idx", self.cache_batch_idx, batch)
        if (table := self.block_table) is not None:
            require(self.cache_batch_idx is None, "Paged KVcache does not support cache_batch_idx")
            require(
                self.leftpad_k is None,
                "We don't support Paged KV and leftpad_k running at the same time yet",
            )
            require(table.dtype == torch.int32, "block_table must have dtype torch.int32")
            check_tensor("block_table", table, (batch, table.size(-1)), torch.int32)
            require(self.k.size(1) % 256 == 0, "Paged KV cache block size must be divisible by 256")
        if (slopes := self.alibi_slopes) is not None:
            require(slopes.dtype == torch.float32, "ALiBi slopes must have dtype fp32")
            shape = (heads,) if slopes.dim() == 1 else (batch, heads)
            check_tensor("alibi_slopes", slopes, shape, torch.float32)
