"""The functions of bitsandbytes' native library that need a GPU, with their C arguments.

Each turns addresses into tensors and launches a kernel on the current stream.
"""

import ctypes
import functools
import math
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, float16, float32, int8, int32, uint8

from openreg._C import cuda_mode
from openreg._simulator.cuda_mode.bitsandbytes import kernels, memory
from openreg._simulator.cuda_mode.bitsandbytes.memory import on_device, optional

Address = int | None

_DTYPES = {
    "fp32": float32,
    "32": float32,
    "fp16": float16,
    "16": float16,
    "bf16": torch.bfloat16,
    "uint8": uint8,
}
_CODES = 256  # In a table for 8 bits.
_SCALES_PER_BLOCK = 256  # Of the scales that are themselves quantized.


def _blockwise(
    kind: str, code: Address, quantized: Address, absmax: Address, blocksize: int, count: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    return (
        on_device(quantized, uint8, math.ceil(count / 2) if kind else count),
        on_device(absmax, float32, math.ceil(count / blocksize)),
        None if kind else on_device(code, float32, _CODES),
    )


def _quantize(
    code: Address,
    values: Address,
    absmax: Address,
    out: Address,
    blocksize: int,
    count: int,
    *,
    dtype: torch.dtype,
    kind: str = "",
) -> None:
    if count > 0:
        result, scales, table = _blockwise(kind, code, out, absmax, blocksize, count)
        source = on_device(values, dtype, count)
        kernels.bitsandbytes_quantize(source, table, blocksize, kind, scales, result)


def _dequantize(
    code: Address,
    quantized: Address,
    absmax: Address,
    out: Address,
    blocksize: int,
    count: int,
    stream: object,
    *,
    dtype: torch.dtype,
    kind: str = "",
) -> None:
    if count > 0:
        source = _blockwise(kind, code, quantized, absmax, blocksize, count)
        kernels.bitsandbytes_dequantize(*source, blocksize, kind, on_device(out, dtype, count))


def _gemm_4bit(
    rows: Address,
    packed: Address,
    absmax: Address,
    absmax_8bit: Address,
    absmax_code: Address,
    absmax_offset: Address,
    out: Address,
    bias: Address,
    m: int,
    n: int,
    k: int,
    blocksize: int,
    kind: int,
    stream: object,
    *,
    dtype: torch.dtype,
) -> None:
    blocks = math.ceil(n * k / blocksize)
    scales = math.ceil(blocks / _SCALES_PER_BLOCK) if absmax_8bit else blocks
    kernels.bitsandbytes_gemm_4bit(
        on_device(rows, dtype, m, k),
        on_device(packed, uint8, math.ceil(n * k / 2)),
        on_device(absmax, float32, scales),
        optional(absmax_8bit, uint8, blocks),
        optional(absmax_code, float32, _CODES),
        optional(absmax_offset, float32, 1),
        optional(bias, dtype, n),
        blocksize,
        "fp4" if kind == 1 else "nf4",
        on_device(out, dtype, m, n),
    )


def _gemv_4bit(
    m: int,
    n: int,
    k: int,
    row: Address,
    packed: Address,
    absmax: Address,
    code: Address,
    out: Address,
    lda: int,
    ldb: int,
    ldc: int,
    blocksize: int,
    stream: object,
    *,
    dtype: torch.dtype,
) -> None:
    kernels.bitsandbytes_gemv_4bit(
        on_device(row, dtype, k),
        on_device(packed, uint8, math.ceil(m * k / 2)),
        on_device(absmax, float32, math.ceil(m * k / blocksize)),
        on_device(code, float32, 16),
        blocksize,
        on_device(out, dtype, m),
    )


def _int8_matmul(
    context: object,
    m: int,
    n: int,
    k: int,
    weight: Address,
    rows: Address,
    out: Address,
    row_scale: Address,
    lda: int,
    ldb: int,
    ldc: int,
    stream: object,
) -> int:
    kernels.bitsandbytes_int8_matmul(
        on_device(rows, int8, n, ldb),
        on_device(weight, int8, ldc, lda),
        on_device(out, int32, n, ldc),
    )
    return 0  # No error.


def _int8_dequantize(
    products: Address,
    row_stats: Address,
    column_stats: Address,
    out: Address,
    bias: Address,
    rows: int,
    columns: int,
    stream: object,
) -> None:
    kernels.bitsandbytes_int8_dequantize(
        on_device(products, int32, rows, columns),
        on_device(row_stats, float32, rows),
        on_device(column_stats, float32, columns),
        optional(bias, float16, columns),
        on_device(out, float16, rows, columns),
    )


def _int8_quantize(
    values: Address,
    out: Address,
    row_stats: Address,
    threshold: float,
    rows: int,
    columns: int,
    stream: object,
) -> None:
    kernels.bitsandbytes_int8_quantize(
        on_device(values, float16, rows, columns),
        threshold,
        on_device(out, int8, rows, columns),
        on_device(row_stats, float32, rows),
    )


class _States(NamedTuple):
    first: Tensor | None
    second: Tensor | None
    paged: list[int]  # The address of each that is paged, or 0.


def _states(name: str, dtype: torch.dtype, count: int, first: Address, second: Address) -> _States:
    paged = [each if each and memory.is_paged(each) else 0 for each in (first, second)]
    return _States(
        None if paged[0] else optional(first, dtype, *kernels.first_state_shape(name, count)),
        None if paged[1] else optional(second, dtype, count),
        paged,
    )


def _update_32bit(
    gradient: Address,
    parameter: Address,
    state1: Address,
    state2: Address,
    update_norm: Address,
    *numbers: Any,
    name: str,
    dtype: torch.dtype,
) -> None:
    *settings, step, rate, gradient_scale, skip_zeros, count = numbers
    if count == 0:
        return
    states = _states(name, float32, count, state1, state2)
    kernels.bitsandbytes_update_32bit(
        on_device(parameter, dtype, count),
        on_device(gradient, dtype, count),
        states.first,
        states.second,
        optional(update_norm, float32, 1),
        states.paged,
        name,
        settings,
        step,
        rate,
        gradient_scale,
        skip_zeros,
    )


def _update_8bit(
    parameter: Address,
    gradient: Address,
    state1: Address,
    state2: Address,
    *rest: Any,
    name: str,
    dtype: torch.dtype,
) -> None:
    *settings, step, rate, code1, code2, absmax1, absmax2, decay, scale, skip_zeros, count = rest
    states = _states(name, uint8, count, state1, state2)
    blocks = math.ceil(count / kernels.STATE_BLOCK)
    kernels.bitsandbytes_update_8bit(
        on_device(parameter, dtype, count),
        on_device(gradient, dtype, count),
        states.first,
        states.second,
        on_device(code1, float32, _CODES),
        optional(code2, float32, _CODES),
        on_device(absmax1, float32, *kernels.first_state_shape(name, blocks)),
        optional(absmax2, float32, blocks),
        states.paged,
        name,
        settings,
        step,
        rate,
        decay,
        scale,
        skip_zeros,
    )


def _fill(address: int, unused: Address, value: float, count: int, *, dtype: torch.dtype) -> None:
    if memory.is_paged(address):
        memory.fill_paged(address, dtype, count, value)
    else:
        on_device(address, dtype, count).fill_(value)


def _prefetch(address: int, size: int, device: int) -> None:
    """It is a hint, and changes no value."""


def _cublas_context() -> int:
    """It is only passed back, to functions that ignore it."""
    return 1


class _Function(NamedTuple):
    pattern: str  # Its named groups become keyword arguments.
    run: Callable[..., Any]
    operator: str | None = None  # For the list of kernels that the run has not tested.


_DTYPE = f"(?P<dtype>{'|'.join(_DTYPES)})"
_KIND = "(?P<kind>fp4|nf4)"
_FUNCTIONS = (
    _Function(f"cquantize_blockwise_{_DTYPE}", _quantize, "quantize_blockwise"),
    _Function(f"cquantize_blockwise_{_DTYPE}_{_KIND}", _quantize, "quantize_4bit"),
    _Function(f"cdequantize_blockwise_{_DTYPE}(?:_i64)?", _dequantize, "dequantize_blockwise"),
    _Function(f"cdequantize_blockwise_{_DTYPE}_{_KIND}(?:_i64)?", _dequantize, "dequantize_4bit"),
    _Function(f"cgemm_4bit_{_DTYPE}", _gemm_4bit, "gemm_4bit"),
    _Function(f"cgemm_4bit_inference_naive_{_DTYPE}", _gemv_4bit, "gemv_4bit"),
    _Function("cigemmlt_32", _int8_matmul, "int8_linear_matmul"),
    _Function("cdequant_mm_int32_fp16", _int8_dequantize, "int8_mm_dequant"),
    _Function("cint8_vector_quant", _int8_quantize, "int8_vectorwise_quant"),
    _Function(f"c(?P<name>[a-z]+)32bit_grad_{_DTYPE}", _update_32bit, "optimizer_update_32bit"),
    _Function(
        f"c(?P<name>[a-z]+)_8bit_blockwise_grad_{_DTYPE}",
        _update_8bit,
        "optimizer_update_8bit_blockwise",
    ),
    _Function("cget_managed_ptr", memory.allocate_paged),
    _Function(f"cfill_{_DTYPE}", _fill),
    _Function("cprefetch", _prefetch),
    _Function("get_context", _cublas_context),
)


def _from_c(argument: Any) -> Any:
    return argument.value if isinstance(argument, ctypes._SimpleCData) else argument


def _bind(function: _Function, name: str, options: dict[str, Any]) -> Callable[..., Any]:
    if "dtype" in options:
        options["dtype"] = _DTYPES[options["dtype"]]

    def call(*arguments: Any) -> Any:
        if function.operator is not None:
            operator = f"bitsandbytes::{function.operator}"
            cuda_mode.note_substitution(operator, cuda_mode.Substitution.prebuilt)
        # The caller has the tensors whose addresses it passes.
        with memory.owned_by(sys._getframe(1).f_locals.values()):
            return function.run(*map(_from_c, arguments), **options)

    call.__name__ = name  # bitsandbytes makes other names from it.
    return call


@functools.cache
def find(name: str) -> Callable[..., Any] | None:
    """None for what needs no GPU. The library's own function would end the process."""
    for function in _FUNCTIONS:
        if match := re.fullmatch(function.pattern, name):
            return _bind(function, name, match.groupdict())
    if "cpu" in name or not name.startswith("c"):
        return None

    def refuse(*arguments: object) -> None:
        raise NotImplementedError(f"bitsandbytes' native function {name} needs a real GPU.")

    return refuse
