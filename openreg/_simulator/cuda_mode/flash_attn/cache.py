"""What `fwd_kvcache` does before it attends: rotary embedding, and writing the new keys."""

import torch
from torch import Tensor

from openreg._simulator.cuda_mode.host_kernels import host_kernel


def _rotated(
    rows: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool
) -> Tensor:
    """`rows` is (batch, tokens, heads, features), and `positions` broadcasts to the first two."""
    half = cos.size(1)
    if is_interleaved:
        first, second = slice(0, 2 * half, 2), slice(1, 2 * half, 2)
    else:
        first, second = slice(0, half), slice(half, 2 * half)
    cos, sin = (each[positions].float().unsqueeze(2) for each in (cos, sin))
    x, y = rows[..., first].float(), rows[..., second].float()
    result = rows.clone()
    result[..., first] = x * cos - y * sin
    result[..., second] = x * sin + y * cos
    return result


@host_kernel("result")
def flash_attn_rotate_queries(
    q: Tensor,
    lengths: Tensor,
    cos: Tensor,
    sin: Tensor,
    is_interleaved: bool,
    advances: bool,
    result: Tensor,
) -> None:
    """Unless it `advances`, every query has the position of the first."""
    positions = lengths.long().unsqueeze(1) + torch.arange(
        q.size(1) if advances else 1, device="cpu"
    )
    result.copy_(_rotated(q, positions, cos, sin, is_interleaved))


@host_kernel("k_cache", "v_cache", "new_lengths")
def flash_attn_append(
    k: Tensor,
    v: Tensor,
    lengths: Tensor,
    rows: Tensor | None,
    block_table: Tensor | None,
    cos: Tensor | None,
    sin: Tensor | None,
    is_interleaved: bool,
    k_cache: Tensor,
    v_cache: Tensor,
    new_lengths: Tensor,
) -> None:
    positions = lengths.long().unsqueeze(1) + torch.arange(k.size(1), device="cpu")
    room = k_cache.size(1) * (1 if block_table is None else block_table.size(1))
    if (positions < 0).any() or (positions >= room).any():
        raise RuntimeError(
            f"flash_attn_with_kvcache would write outside its cache of {room} keys: it appends "
            f"{k.size(1)} to cache_seqlens of {lengths.tolist()}"
        )
    if cos is not None and sin is not None:
        k = _rotated(k, positions, cos, sin, is_interleaved)
    if block_table is not None:
        pages = block_table.long().gather(1, positions // k_cache.size(1))
        places = pages, positions % k_cache.size(1)
    else:
        rows = torch.arange(k.size(0), device="cpu") if rows is None else rows.long()
        places = rows.unsqueeze(1), positions
    k_cache[places] = k
    v_cache[places] = v
    new_lengths.copy_(lengths + k.size(1))
