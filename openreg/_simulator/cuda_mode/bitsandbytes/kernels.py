"""bitsandbytes' CUDA kernels, each computed by its own operator for the CPU."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from openreg._simulator.cuda_mode.bitsandbytes import memory
from openreg._simulator.cuda_mode.host_kernels import host_kernel

STATE_BLOCK = 256  # The elements of an optimizer's state that share a scale.
_operators = torch.ops.bitsandbytes


def _dequantized(
    packed: Tensor, absmax: Tensor, blocksize: int, kind: str, count: int, dtype: torch.dtype
) -> Tensor:
    """The CPU's fast kernel takes whole blocks only."""
    blocks = math.ceil(count / blocksize)
    packed = F.pad(packed, (0, blocks * blocksize // 2 - packed.numel())).view(blocks, -1)
    values: Tensor = _operators.dequantize_4bit(
        packed, absmax, blocksize, kind, (blocks, blocksize), dtype
    )
    return values.flatten()[:count]


@host_kernel("absmax", "out")
def bitsandbytes_quantize(
    values: Tensor, code: Tensor | None, blocksize: int, kind: str, absmax: Tensor, out: Tensor
) -> None:
    """`kind` is "fp4" or "nf4", or empty for 8 bits by `code`."""
    if kind:
        pairs = F.pad(values, (0, values.numel() % 2))  # Release 0.49 takes no odd count.
        quantized, scales = _operators.quantize_4bit(pairs, blocksize, kind, torch.uint8)
    else:
        quantized, scales = _operators.quantize_blockwise(values, code, blocksize)
    out.copy_(quantized.flatten())
    absmax.copy_(scales)


@host_kernel("out")
def bitsandbytes_dequantize(
    quantized: Tensor, absmax: Tensor, code: Tensor | None, blocksize: int, kind: str, out: Tensor
) -> None:
    if kind:
        out.copy_(_dequantized(quantized, absmax, blocksize, kind, out.numel(), out.dtype))
    else:
        out.copy_(_operators.dequantize_blockwise(quantized, absmax, code, blocksize, out.dtype))


@host_kernel("out")
def bitsandbytes_gemm_4bit(
    rows: Tensor,
    packed: Tensor,
    absmax: Tensor,
    absmax_8bit: Tensor | None,
    absmax_code: Tensor | None,
    absmax_offset: Tensor | None,
    bias: Tensor | None,
    blocksize: int,
    kind: str,
    out: Tensor,
) -> None:
    if absmax_8bit is not None:
        absmax = _operators.dequantize_blockwise(absmax_8bit, absmax, absmax_code, 256, torch.float)
        absmax += absmax_offset
    shape = out.size(1), rows.size(1)
    weight = _dequantized(packed, absmax, blocksize, kind, math.prod(shape), rows.dtype)
    product = F.linear(rows.float(), weight.view(shape).float())
    out.copy_(product if bias is None else product + bias)


@host_kernel("out")
def bitsandbytes_gemv_4bit(
    row: Tensor, packed: Tensor, absmax: Tensor, code: Tensor, blocksize: int, out: Tensor
) -> None:
    kind = "nf4" if code[0] < 0 else "fp4"
    weight = _dequantized(packed, absmax, blocksize, kind, out.numel() * row.numel(), row.dtype)
    out.copy_(weight.view(out.numel(), -1).float() @ row.float())


@host_kernel("out")
def bitsandbytes_int8_matmul(rows: Tensor, weight: Tensor, out: Tensor) -> None:
    out.copy_(_operators.int8_linear_matmul(rows, weight))


@host_kernel("out")
def bitsandbytes_int8_dequantize(
    products: Tensor, row_stats: Tensor, column_stats: Tensor, bias: Tensor | None, out: Tensor
) -> None:
    out.copy_(_operators.int8_mm_dequant(products, row_stats, column_stats, out.dtype, bias))


@host_kernel("out", "row_stats")
def bitsandbytes_int8_quantize(
    values: Tensor, threshold: float, out: Tensor, row_stats: Tensor
) -> None:
    """The CPU's kernel writes to its input, so it gets a copy."""
    quantized, scales, _ = _operators.int8_vectorwise_quant(values.clone(), threshold)
    out.copy_(quantized)
    row_stats.copy_(scales)


def first_state_shape(name: str, count: int) -> tuple[int, ...]:
    """AdEMAMix keeps two moving averages in it."""
    return (2, count) if name == "ademamix" else (count,)


def _states(
    name: str, count: int, dtype: torch.dtype, given: list[Tensor | None], paged: list[int]
) -> list[Tensor | None]:
    """A state that is paged is not a device tensor, and comes as its address."""
    shapes = first_state_shape(name, count), (count,)
    return [
        memory.paged(address, dtype, *shape) if address else state
        for state, address, shape in zip(given, paged, shapes, strict=True)
    ]


def _update(*arguments: object) -> None:
    with torch.compiler.set_stance("force_eager"):  # Release 0.49 would compile C++ for each size.
        _operators.optimizer_update_32bit(*arguments)


def _widened(state: Tensor, code: Tensor, absmax: Tensor) -> Tensor:
    rows = zip(torch.atleast_2d(state), torch.atleast_2d(absmax), strict=True)
    widen = _operators.dequantize_blockwise
    wide = [widen(row, scales, code, STATE_BLOCK, torch.float32) for row, scales in rows]
    return torch.stack(wide).view(state.shape)


def _narrow(wide: Tensor, state: Tensor, code: Tensor, absmax: Tensor) -> None:
    for values, row, scales in zip(*torch.atleast_2d(wide, state, absmax), strict=True):
        row[:], scales[:] = _operators.quantize_blockwise(values, code, STATE_BLOCK)


@host_kernel("parameter", "state1", "state2", "update_norm")
def bitsandbytes_update_32bit(
    parameter: Tensor,
    gradient: Tensor,
    state1: Tensor | None,
    state2: Tensor | None,
    update_norm: Tensor | None,
    paged: list[int],
    name: str,
    settings: list[float],
    step: int,
    rate: float,
    gradient_scale: float,
    skip_zeros: bool,
) -> None:
    states = _states(name, parameter.numel(), torch.float32, [state1, state2], paged)
    progress = step, rate, gradient_scale, skip_zeros
    _update(name, gradient, parameter, *states, update_norm, *settings, *progress)


@host_kernel("parameter", "state1", "state2", "absmax1", "absmax2")
def bitsandbytes_update_8bit(
    parameter: Tensor,
    gradient: Tensor,
    state1: Tensor | None,
    state2: Tensor | None,
    code1: Tensor,
    code2: Tensor | None,
    absmax1: Tensor,
    absmax2: Tensor | None,
    paged: list[int],
    name: str,
    settings: list[float],
    step: int,
    rate: float,
    decay: float,
    gradient_scale: float,
    skip_zeros: bool,
) -> None:
    """It is the update in 32 bits, since release 0.49 has no CPU kernel for the one in 8."""
    states = _states(name, parameter.numel(), torch.uint8, [state1, state2], paged)
    both = zip(states, (code1, code2), (absmax1, absmax2), strict=True)
    stored: list[Any] = [each for each in both if each[0] is not None]
    wide = [_widened(*each) for each in stored]
    second = wide[1] if len(wide) > 1 else None
    unclipped = None, 0.0, 0.0
    rest = *settings, decay, step, rate, gradient_scale, skip_zeros
    _update(name, gradient, parameter, wide[0], second, *unclipped, *rest)
    for values, each in zip(wide, stored, strict=True):
        _narrow(values, *each)
