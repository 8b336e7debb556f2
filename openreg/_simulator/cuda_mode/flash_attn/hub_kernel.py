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


# They are operators, as the Hub's are, so that `torch.compile` keeps each whole. A dense batch has
# no `starts_q`, `starts_k` or `longest`, which is of the queries and of the keys.


@torch.library.custom_op("openreg::_hub_flash_attention", mutates_args=())
def _forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    starts_q: Tensor | None,
    starts_k: Tensor | None,
    slopes: Tensor | None,
    block_table: Tensor | None,
    longest: list[int],
    dropout: float,
    scale: float,
    causal: bool,
    window: list[int],
    softcap: float,
    deterministic: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, the log-sum-exp and the state of dropout."""
    rule = causal, window[0], window[1], softcap, False, None
    if starts_q is None or starts_k is None:
        results = entry_points.fwd(q, k, v, None, slopes, dropout, scale, *rule)
    else:
        packing = starts_q, starts_k, None, None, block_table, slopes, longest[0], longest[1]
        arguments = q, k, v, None, *packing, dropout, scale, False, *rule
        results = entry_points.varlen_fwd(*arguments)
    return results[0], results[1], results[3]


@_forward.register_fake
def _forward_shapes(
    q: Tensor, k: Tensor, v: Tensor, starts_q: Tensor | None, *options: object
) -> tuple[Tensor, Tensor, Tensor]:
    rows = (*q.shape[:-3], q.size(-2), q.size(-3))
    sums, state = q.new_empty(rows, dtype=torch.float32), q.new_empty(2, dtype=torch.int64)
    return torch.empty_like(q), sums, state


@torch.library.custom_op("openreg::_hub_flash_attention_backward", mutates_args=())
def _backward(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    starts_q: Tensor | None,
    starts_k: Tensor | None,
    slopes: Tensor | None,
    out: Tensor,
    sums: Tensor,
    state: Tensor,
    longest: list[int],
    dropout: float,
    scale: float,
    causal: bool,
    window: list[int],
    softcap: float,
    deterministic: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    tensors = _prepared(grad), q, k, v, out, sums, None, None, None
    rule = causal, window[0], window[1], softcap, deterministic, None, state
    if starts_q is None or starts_k is None:
        dense = *tensors, slopes, dropout, scale, *rule
        results = entry_points.bwd(*dense)
    else:
        packing = starts_q, starts_k, slopes, longest[0], longest[1]
        packed = *tensors, *packing, dropout, scale, False, *rule
        results = entry_points.varlen_bwd(*packed)
    return results[0], results[1], results[2]


@_backward.register_fake
def _backward_shapes(
    grad: Tensor, q: Tensor, k: Tensor, v: Tensor, *options: object
) -> tuple[Tensor, Tensor, Tensor]:
    return torch.empty_like(q), torch.empty_like(k), torch.empty_like(v)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:6], *output)  # Up to the slopes.
    ctx.options = inputs[7:]  # After the block table.
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, grad: Tensor | None, *unused: object) -> tuple[Tensor | None, ...]:
    gradients = () if grad is None else _backward(grad, *ctx.saved_tensors, *ctx.options)
    return *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients))


_forward.register_autograd(_differentiate, setup_context=_save)


def _attend(q: Tensor, k: Tensor, v: Tensor, *options: Any) -> Tensor:
    out: Tensor = _forward(_prepared(q), _prepared(k), _prepared(v), *options)[0]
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
    rule = dropout_p, _scale(q, softmax_scale), causal, window_size, softcap, deterministic
    return _attend(q, k, v, None, None, alibi_slopes, None, [], *rule)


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
    packing = cu_seqlens_q, cu_seqlens_k, alibi_slopes, block_table, [max_seqlen_q, max_seqlen_k]
    rule = dropout_p, _scale(q, softmax_scale), causal, window_size, softcap, deterministic
    return _attend(q, k, v, *packing, *rule)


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
