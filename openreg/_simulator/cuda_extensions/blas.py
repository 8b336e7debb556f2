"""cuBLAS's matrix products, computed by torch's."""

import ctypes

import torch

from openreg import _device_module
from openreg._simulator.cuda_extensions.errors import CudaError
from openreg._simulator.cuda_extensions.memory import tensor_over
from openreg._simulator.cuda_extensions.streams import working_on

# By `cudaDataType`.
_DTYPES = {0: torch.float32, 1: torch.float64, 2: torch.float16, 14: torch.bfloat16}
_SUCCESS, _INVALID_VALUE, _EXECUTION_FAILED = 0, 7, 13  # Of `cublasStatus_t`.


class _Matrix(ctypes.Structure):
    """A batch of matrices, each stored column by column."""

    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("address", "type", "leading", "stride", "is_transposed")
    )

    def holds(self, rows: int, columns: int) -> bool:
        return bool(self.leading >= max(columns if self.is_transposed else rows, 1))

    def as_tensor(self, batches: int, rows: int, columns: int) -> torch.Tensor:
        if self.type not in _DTYPES:
            raise NotImplementedError("Of cuBLAS's types, openreg has only the real floating ones.")
        dtype, sizes = _DTYPES[self.type], (batches, rows, columns)
        if 0 in sizes:
            return torch.empty(sizes, dtype=dtype, device="openreg")
        steps = (self.leading, 1) if self.is_transposed else (1, self.leading)
        strides = (self.stride, *steps)
        count = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        flat = tensor_over(self.address, count * dtype.itemsize, is_on_device=True)
        return flat.view(dtype).as_strided(sizes, strides)


def _scalar(address: int, dtype: torch.dtype) -> float:
    data = bytearray(ctypes.string_at(address, dtype.itemsize))
    return float(torch.frombuffer(data, dtype=dtype))


def multiply(handle: int, a_at: int, b_at: int, c_at: int, *rest: int) -> int:
    """C = alpha A B + beta C. Returns a `cublasStatus_t`."""
    m, n, k, batches, alpha_at, beta_at, scalar_type = rest
    a, b, c = (_Matrix.from_address(each) for each in (a_at, b_at, c_at))
    if min(m, n, k, batches) < 0 or not (a.holds(m, k) and b.holds(k, n) and c.holds(m, n)):
        return _INVALID_VALUE
    try:
        left, right = a.as_tensor(batches, m, k), b.as_tensor(batches, k, n)
        result = c.as_tensor(batches, m, n)
    except CudaError:
        return _EXECUTION_FAILED
    alpha, beta = (_scalar(each, _DTYPES[scalar_type]) for each in (alpha_at, beta_at))
    with working_on(handle) as stream, _device_module.stream(stream):
        left, right = left.to(result.dtype), right.to(result.dtype)
        if beta == 0:  # Then C may be unwritten.
            result.copy_(torch.bmm(left, right).mul_(alpha))
        else:
            result.baddbmm_(left, right, beta=beta, alpha=alpha)
    return _SUCCESS
