"""The Hub's kernel `kernels-community/flash-attn2`, as far as Transformers calls it.

The Hub has it only as a build for a GPU. Transformers reads these functions' signatures to learn
what they support.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from openreg._simulator.cuda_mode.flash_attn import entry_points

_Window = tuple[int, int]


def _prepared(tensor: Tensor) -> Tensor:
    """The kernels take features that are contiguous and come in eights."""
    missing = -tensor.size(-1) % 8
    if missing:
        return F.pad(tensor, (0, missing))
    return tensor if tensor.stride(-1) == 1 else tensor.contiguous()


class _Attention(torch.autograd.Function):
    """`rule` is the causal flag, the window and the soft cap. `packing` is empty for a dense batch,
    and otherwise the two cumulative lengths and the two longest.
    """

    @staticmethod
    def forward(
        ctx: Any,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        packing: tuple[Any, ...],
        block_table: Tensor | None,
        slopes: Tensor | None,
        dropout: float,
        scale: float,
        rule: tuple[bool, int, int, float],
        deterministic: bool,
    ) -> Tensor:
        if packing:
            starts_q, starts_k, most_q, most_k = packing
            sequences = starts_q, starts_k, None, None, block_table, slopes, most_q, most_k
            out, sums, _, state = entry_points.varlen_fwd(
                q, k, v, None, *sequences, dropout, scale, False, *rule, False, None
            )
            ctx.options = starts_q, starts_k, slopes, most_q, most_k, dropout, scale, False, *rule
        else:
            out, sums, _, state = entry_points.fwd(
                q, k, v, None, slopes, dropout, scale, *rule, False, None
            )
            ctx.options = slopes, dropout, scale, *rule
        ctx.options += (deterministic,)
        ctx.is_packed = bool(packing)
        ctx.save_for_backward(q, k, v, out, sums, state)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *saved, state = ctx.saved_tensors
        differentiate: Any = entry_points.varlen_bwd if ctx.is_packed else entry_points.bwd
        results = differentiate(
            _prepared(grad), *saved, None, None, None, *ctx.options, None, state
        )
        return *results[:3], *[None] * 7


def _attend(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> Tensor:
    out: Tensor = _Attention.apply(*map(_prepared, (q, k, v)), *options)
    return out[..., : q.size(-1)]


def _scale(q: Tensor, scale: float | None) -> float:
    return q.size(-1) ** -0.5 if scale is None else scale


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
) -> Tensor:
    rule, scale = (causal, *window_size, softcap), _scale(q, softmax_scale)
    return _attend(q, k, v, (), None, alibi_slopes, dropout_p, scale, rule, deterministic)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    block_table: Tensor | None = None,
) -> Tensor:
    packing = cu_seqlens_q, cu_seqlens_k, int(max_seqlen_q), int(max_seqlen_k)
    rule, scale = (causal, *window_size, softcap), _scale(q, softmax_scale)
    return _attend(
        q, k, v, packing, block_table, alibi_slopes, dropout_p, scale, rule, deterministic
    )


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: Tensor | int | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: _Window = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
) -> Tensor:
    if isinstance(cache_seqlens, int):
        cache_seqlens = q.new_full(q.shape[:1], cache_seqlens, dtype=torch.int32)
    update = k, v, cache_seqlens, rotary_cos, rotary_sin
    places = cache_batch_idx, cache_leftpad, block_table
    rule = _scale(q, softmax_scale), causal, *window_size, softcap, rotary_interleaved
    arguments = q, k_cache, v_cache, *update, *places, alibi_slopes, None, *rule, num_splits
    return entry_points.fwd_kvcache(*arguments)[0]
