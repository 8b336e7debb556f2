"""`torch.backends`: cuDNN is present, and the attention kernels answer as CUDA's do."""

import functools
import warnings
from typing import Any

import torch
from torch.nn.attention import SDPBackend

from openreg._C import cuda_mode
from openreg._simulator.cuda_mode.patches import Patches

_CUDNN_VERSION = 92801
_ATTENTION_CHECKS = {
    "_can_use_flash_attention": SDPBackend.FLASH_ATTENTION,
    "_can_use_mem_efficient_attention": SDPBackend.EFFICIENT_ATTENTION,
    "_can_use_cudnn_attention": SDPBackend.CUDNN_ATTENTION,
}


def _can_use(backend: Any, call: Any, debug: bool = False) -> bool:
    tensors = (call.query, call.key, call.value, call.attn_mask)
    reason = cuda_mode.attention_obstacle(
        backend.value, *tensors, call.dropout, call.is_causal, call.enable_gqa
    )
    if reason and debug:
        warnings.warn(reason, stacklevel=3)
    return reason is None


def _is_acceptable(tensor: torch.Tensor) -> bool:
    cudnn: Any = torch.backends.cudnn
    return bool(cudnn.enabled and tensor.is_cuda and tensor.dtype in cudnn.CUDNN_TENSOR_DTYPES)


class _NoProfiler:
    """NVTX as it is when no profiler listens. A CPU build of torch has none."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args: 0


class _FftPlanCache:
    """A device's cache of cuFFT plans. Transforms here need no plan, so it stays empty."""

    def __init__(self, device_index: int) -> None:
        self.device_index = device_index
        self._max_size = 4096

    @property
    def size(self) -> int:
        return 0

    @property
    def max_size(self) -> int:
        return self._max_size

    @max_size.setter
    def max_size(self, limit: int) -> None:
        if limit < 0:
            raise RuntimeError(f"cuFFT plan cache size must be non-negative, but got {limit}")
        self._max_size = limit

    def clear(self) -> None:
        pass


def install(patches: Patches) -> None:
    if not torch.backends.cuda.is_built():
        patches.set(torch.backends.cuda, "is_built", lambda: True)
        patches.set(torch.cuda.nvtx, "_nvtx", _NoProfiler())
    patches.set(torch.backends.cuda, "cuFFTPlanCache", _FftPlanCache)
    patches.set(
        torch.backends.cuda, "cufft_plan_cache", torch.backends.cuda.cuFFTPlanCacheManager()
    )
    patches.set(torch.backends.cudnn, "is_available", lambda: True)
    patches.set(torch.backends.cudnn, "is_acceptable", _is_acceptable)
    patches.set(torch.backends.cudnn, "version", lambda: _CUDNN_VERSION)
    if not hasattr(torch._C, "_cuda_get_cudnn_benchmark_limit"):  # A CPU build.
        patches.add(torch._C, "_cuda_get_cudnn_benchmark_limit", lambda: 10)
        patches.add(torch._C, "_cuda_set_cudnn_benchmark_limit", lambda limit: None)
    # Recurrent layers would otherwise hand their weights to the real library.
    patches.set(torch, "_use_cudnn_rnn_flatten_weight", lambda: False)

    patches.set(torch._C, "_is_flash_attention_available", lambda: True)
    # It is for releases of cuDNN that have a bug.
    if hasattr(torch._C, "_is_cudnn_attention_decode_disabled"):
        patches.set(torch._C, "_is_cudnn_attention_decode_disabled", lambda: False)
    for name, backend in _ATTENTION_CHECKS.items():
        patches.set(torch._C, name, functools.partial(_can_use, backend))
