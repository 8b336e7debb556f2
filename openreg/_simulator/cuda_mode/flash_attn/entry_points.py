"""The five functions of `flash_attn_2_cuda`, with the arguments that they have since 2.7.

They run the same code as torch's flash operators. See Note [Fused attention].
"""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from openreg._C import cuda_mode, flash_attention
from openreg._simulator.cuda_mode.flash_attn import cache, calls
from openreg._simulator.cuda_mode.flash_attn.calls import Call, require
from openreg._simulator.cuda_mode.host_kernels import host_kernel

_TILE = 128  # The backward's row sums are padded by it.


def _note(name: str) -> None:
    cuda_mode.note_substitution(f"flash_attn_2_cuda.{name}", cuda_mode.Substitution.prebuilt)


def _refuse_generator(generator: torch.Generator | None) -> None:
    if generator is not None:
        raise NotImplementedError("openreg's flash-attn draws from the default generator only.")


def _dense_call(
    q: Tensor, k: Tensor, v: Tensor, slopes: Tensor | None, scale: float, softcap: float
) -> Call:
    calls.check_operands(q, k, v, 4, 4)
    require(k.size(0) == q.size(0), f"k must have shape {(q.size(0), *k.shape[1:])}")
    return Call(q, k, v, slopes, scale, softcap, q.size(1), k.size(1))


def _forward(call: Call, out: Tensor | None, return_softmax: bool, splits: int = 0) -> list[Tensor]:
    """The output, the log-sum-exp, the record of dropout and the generator's state."""
    call.check()
    require(
        call.q.size(-1) % 8 == 0,
        "query, key, value, and out_ must have a head_size that is a multiple of 8",
    )
    if out is not None:
        calls.check_tensor("out", out, call.q.shape, call.q.dtype)
    out, sums, weights, state = flash_attention.forward(call, out, return_softmax, splits)
    return [out, sums, call.q.new_empty(0) if weights is None else weights, state.view(torch.int64)]


def fwd(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor | None,
    alibi_slopes: Tensor | None,
    p_dropout: float,
    softmax_scale: float,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    return_softmax: bool,
    generator: torch.Generator | None,
) -> list[Tensor]:
    _note("fwd")
    _refuse_generator(generator)
    call = _dense_call(q, k, v, alibi_slopes, softmax_scale, softcap)
    call.dropout = p_dropout
    call.set_window(is_causal, window_size_left, window_size_right)
    return _forward(call, out, return_softmax)


def varlen_fwd(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor | None,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    seqused_k: Tensor | None,
    leftpad_k: Tensor | None,
    block_table: Tensor | None,
    alibi_slopes: Tensor | None,
    max_seqlen_q: int,
    max_seqlen_k: int,
    p_dropout: float,
    softmax_scale: float,
    zero_tensors: bool,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    return_softmax: bool,
    generator: torch.Generator | None,
    num_splits: int = 0,
) -> list[Tensor]:
    _note("varlen_fwd")
    _refuse_generator(generator)
    calls.check_operands(q, k, v, 3, 3 if block_table is None else 4)
    call = Call(q, k, v, alibi_slopes, softmax_scale, softcap, int(max_seqlen_q), int(max_seqlen_k))
    call.cu_seqlens_q, call.cu_seqlens_k = cu_seqlens_q, cu_seqlens_k
    call.seqused_k, call.leftpad_k, call.block_table = seqused_k, leftpad_k, block_table
    call.dropout = p_dropout
    call.set_window(is_causal, window_size_left, window_size_right)
    if zero_tensors:
        out = torch.zeros_like(q) if out is None else out.zero_()
    return _forward(call, out, return_softmax, num_splits)


@host_kernel("sums")
def flash_attn_row_sums(dout: Tensor, out: Tensor, starts: Tensor | None, sums: Tensor) -> None:
    """Each packed sequence's sums start a tile further on than its tokens."""
    products = (dout.float() * out.float()).sum(-1).mT
    sums.zero_()
    if starts is None:
        sums[..., : out.size(1)] = products
        return
    for index, (start, end) in enumerate(itertools.pairwise(starts.tolist())):
        sums[:, start + _TILE * index : end + _TILE * index] = products[:, start:end]


def _backward(
    call: Call,
    dout: Tensor,
    out: Tensor,
    softmax_lse: Tensor,
    targets: tuple[Tensor | None, ...],
    deterministic: bool,
    rng_state: Tensor | None,
    zero_tensors: bool = False,
) -> list[Tensor]:
    """The three gradients, and each row's sum of `dout * out`."""
    call.check()
    q, heads = call.q, call.q.size(-2)
    calls.check_tensor("out", out, q.shape, q.dtype)
    calls.check_tensor("dout", dout, q.shape, q.dtype)
    require(softmax_lse.is_cuda, "softmax_lse must be on CUDA")
    require(
        rng_state is not None or call.dropout == 0, "With dropout, pass the forward's rng_state"
    )
    gradients = []
    for name, target, like in zip(("dq", "dk", "dv"), targets, (q, call.k, call.v), strict=True):
        gradient = torch.empty_like(like) if target is None else target
        calls.check_tensor(name, gradient, like.shape, q.dtype)
        gradients.append(gradient.zero_() if zero_tensors else gradient)
    dq, dk, dv = gradients
    flash_attention.backward(call, out, softmax_lse, rng_state, dout, deterministic, (dq, dk, dv))
    # Allocated only now, since the backward has counted it among its temporaries.
    if call.cu_seqlens_q is None:
        sums = softmax_lse.new_empty(call.batch, heads, math.ceil(q.size(1) / _TILE) * _TILE)
    else:
        sums = softmax_lse.new_empty(heads, q.size(0) + _TILE * call.batch)
    flash_attn_row_sums(dout, out, call.cu_seqlens_q, sums)
    return [dq, dk, dv, sums]


def bwd(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    softmax_lse: Tensor,
    dq: Tensor | None,
    dk: Tensor | None,
    dv: Tensor | None,
    alibi_slopes: Tensor | None,
    p_dropout: float,
    softmax_scale: float,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    deterministic: bool,
    generator: torch.Generator | None,
    rng_state: Tensor | None,
) -> list[Tensor]:
    _note("bwd")
    _refuse_generator(generator)
    call = _dense_call(q, k, v, alibi_slopes, softmax_scale, softcap)
    call.dropout = p_dropout
    call.set_window(is_causal, window_size_left, window_size_right)
    return _backward(call, dout, out, softmax_lse, (dq, dk, dv), deterministic, rng_state)


def varlen_bwd(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    softmax_lse: Tensor,
    dq: Tensor | None,
    dk: Tensor | None,
    dv: Tensor | None,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    alibi_slopes: Tensor | None,
    max_seqlen_q: int,
    max_seqlen_k: int,
    p_dropout: float,
    softmax_scale: float,
    zero_tensors: bool,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    deterministic: bool,
    generator: torch.Generator | None,
    rng_state: Tensor | None,
) -> list[Tensor]:
    _note("varlen_bwd")
    _refuse_generator(generator)
    calls.check_operands(q, k, v, 3, 3)
    call = Call(q, k, v, alibi_slopes, softmax_scale, softcap, int(max_seqlen_q), int(max_seqlen_k))
    call.cu_seqlens_q, call.cu_seqlens_k = cu_seqlens_q, cu_seqlens_k
    call.dropout = p_dropout
    call.set_window(is_causal, window_size_left, window_size_right)
    targets = dq, dk, dv
    return _backward(call, dout, out, softmax_lse, targets, deterministic, rng_state, zero_tensors)


def _check_new_keys(call: Call, k: Tensor, v: Tensor | None) -> None:
    require(v is not None, "If key is supplied, value must also be passed in")
    require(call.seqused_k is not None, "If key is supplied, seqlens_k must also be passed in")
    require(
        call.most_queries <= call.most_keys,
        "If key is supplied, it must have seqlen <= the seqlen of the KV cache",
    )
    assert v is not None
    require(k.dtype == call.q.dtype, "Key must have the same dtype as query")
    require(v.dtype == call.q.dtype, "Value must have the same dtype as query")
    for name, tensor in (("k", k), ("v", v)):
        calls.check_tensor(name, tensor, (call.batch, k.size(1), *call.k.shape[2:]), call.q.dtype)


def _check_rotary(call: Call, cos: Tensor, sin: Tensor | None) -> None:
    require(2 * cos.size(1) <= call.q.size(-1), "rotary_dim must be <= headdim")
    require(cos.size(1) % 8 == 0, "Only rotary dimensions divisible by 16 are currently supported")
    require(cos.size(0) >= call.most_keys, "cos/sin seqlen must be at least the seqlen of KV cache")
    require(sin is not None, "If rotary cos is provided, rotary sin must also be provided")
    assert sin is not None
    for name, tensor in (("rotary_cos", cos), ("rotary_sin", sin)):
        require(tensor.dtype == call.q.dtype, f"{name} must have the same dtype as query")
        require(tensor.is_contiguous(), f"{name} must be contiguous")
        calls.check_tensor(name, tensor, cos.shape[:2], call.q.dtype)


def fwd_kvcache(
    q: Tensor,
    kcache: Tensor,
    vcache: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    seqlens_k: Tensor | None,
    rotary_cos: Tensor | None,
    rotary_sin: Tensor | None,
    cache_batch_idx: Tensor | None,
    leftpad_k: Tensor | None,
    block_table: Tensor | None,
    alibi_slopes: Tensor | None,
    out: Tensor | None,
    softmax_scale: float,
    is_causal: bool,
    window_size_left: int,
    window_size_right: int,
    softcap: float,
    is_rotary_interleaved: bool,
    num_splits: int,
) -> list[Tensor]:
    _note("fwd_kvcache")
    calls.check_operands(q, kcache, vcache, 4, 4)
    q, kcache, vcache = q.detach(), kcache.detach(), vcache.detach()  # It has no derivative.
    if block_table is None and cache_batch_idx is None:  # The cache may have rows to spare.
        kcache, vcache = kcache[: q.size(0)], vcache[: q.size(0)]
    room = kcache.size(1) * (1 if block_table is None else block_table.size(-1))
    call = Call(q, kcache, vcache, alibi_slopes, softmax_scale, softcap, q.size(1), room)
    call.seqused_k, call.leftpad_k = seqlens_k, leftpad_k
    call.cache_batch_idx, call.block_table = cache_batch_idx, block_table
    call.set_window(is_causal, window_size_left, window_size_right)
    calls.check_integers("seqlens_k", seqlens_k, call.batch)
    call.check()
    require(num_splits <= 128, "num_splits > 128 not supported")
    if k is not None:
        _check_new_keys(call, k, v)
    if rotary_cos is not None:
        require(
            k is not None,
            "If rotary cos/sin are provided, new key / value to be appended to KV cache must also "
            "be provided",
        )
        _check_rotary(call, rotary_cos, rotary_sin)

    if k is not None and v is not None and seqlens_k is not None:
        call.seqused_k = torch.empty_like(seqlens_k)
        rotary = rotary_cos, rotary_sin, is_rotary_interleaved
        places = seqlens_k, cache_batch_idx, block_table
        cache.flash_attn_append(k, v, *places, *rotary, kcache, vcache, call.seqused_k)
        if rotary_cos is not None and rotary_sin is not None:
            call.q = torch.empty_like(q)
            advances = call.keys_after != calls.UNLIMITED
            cache.flash_attn_rotate_queries(
                q, seqlens_k, rotary_cos, rotary_sin, is_rotary_interleaved, advances, call.q
            )

    features = q.size(-1)
    if features % 8 == 0:
        return _forward(call, out, False, num_splits)[:2]
    call.q, call.k, call.v = (F.pad(each, (0, -features % 8)) for each in (call.q, kcache, vcache))
    padded, softmax_lse = _forward(call, None, False, num_splits)[:2]
    if out is not None:
        out.copy_(padded[..., :features])
    return [padded[..., :features], softmax_lse]
