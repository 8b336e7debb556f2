"""The memory behind the addresses that bitsandbytes passes, and its paged memory.

Paged memory is CUDA's managed memory. torch sees a CPU tensor, and its allocator knows nothing of
it. A card holds it only while it has room, so here it stays on the host.
"""

import ctypes
import math
import mmap
from typing import Any

import torch
from torch import Tensor

from openreg._C import cuda_mode

_NO_RESERVE = 0x4000  # Linux's `MAP_NORESERVE`. A dry run never touches these pages.

# By address. As in bitsandbytes, none is ever freed.
_paged: dict[int, mmap.mmap] = {}


def allocate_paged(size: int) -> int:
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    _paged[address] = pages
    return address


def is_paged(address: int | None) -> bool:
    return address in _paged


def paged(address: int, dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.frombuffer(_paged[address], dtype=dtype, count=math.prod(shape)).view(shape)


def fill_paged(address: int, dtype: torch.dtype, count: int, value: float) -> None:
    if value == 0 and count * dtype.itemsize == len(_paged[address]):
        _paged[address].madvise(mmap.MADV_DONTNEED)  # They read as zeros, and take no memory.
    else:
        paged(address, dtype, count).fill_(value)


def on_device(address: int | None, dtype: torch.dtype, *shape: int) -> Tensor:
    """It does not own its memory."""
    count = math.prod(shape)
    if count == 0:
        return torch.empty(shape, dtype=dtype, device="cuda")
    index = cuda_mode.device_of_address(address or 0)
    if index is None:
        raise RuntimeError(
            "CUDA error: an illegal memory access was encountered\n"
            f"A kernel of bitsandbytes got a {dtype} tensor of shape {shape} that is not on a GPU."
        )
    device = torch.device("cuda", index)
    over_address: Any = torch._C._construct_storage_from_data_pointer
    storage = over_address(address, device, count * dtype.itemsize)
    return torch.empty(0, dtype=dtype, device=device).set_(storage).view(shape)


def optional(address: int | None, dtype: torch.dtype, *shape: int) -> Tensor | None:
    return on_device(address, dtype, *shape) if address else None
