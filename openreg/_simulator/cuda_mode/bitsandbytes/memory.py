"""The memory behind the addresses that bitsandbytes passes, and its paged memory.

Paged memory is CUDA's managed memory. torch sees a CPU tensor, and its allocator knows nothing of
it. A card holds it only while it has room, so here it stays on the host.
"""

import contextlib
import ctypes
import math
import mmap
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

from openreg._C import cuda_mode

_NO_RESERVE = 0x4000  # Linux's `MAP_NORESERVE`. A dry run never touches these pages.

# By address. As in bitsandbytes, none is ever freed.
_paged: dict[int, mmap.mmap] = {}
_owners: ContextVar[dict[int, torch.UntypedStorage]] = ContextVar("owners")


def allocate_paged(size: int) -> int:
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    with contextlib.suppress(OSError):  # Saving the state reads every page, even in a dry run.
        pages.madvise(mmap.MADV_HUGEPAGE)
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


@contextlib.contextmanager
def owned_by(candidates: Iterable[object]) -> Iterator[None]:
    """Inside it, the address of a tensor among the `candidates` leads back to that one's storage.

    A graph and a dry run know memory by its storage, and only a storage has an end to check.
    """
    tensors = (each for each in candidates if isinstance(each, Tensor) and each.is_cuda)
    token = _owners.set({each.data_ptr(): each.untyped_storage() for each in tensors})
    try:
        yield
    finally:
        _owners.reset(token)


def _illegal_access(problem: str) -> RuntimeError:
    return RuntimeError(
        f"CUDA error: an illegal memory access was encountered\nA kernel of bitsandbytes {problem}."
    )


def on_device(address: int | None, dtype: torch.dtype, *shape: int) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return torch.empty(shape, dtype=dtype, device="cuda")
    index = cuda_mode.device_of_address(address or 0)
    if address is None or index is None:
        raise _illegal_access(f"got a {dtype} tensor of shape {shape} that is not on a GPU")
    device = torch.device("cuda", index)
    storage = _owners.get().get(address)
    if storage is None:
        over_address: Any = torch._C._construct_storage_from_data_pointer
        storage = over_address(address, device, size)
    start = address - storage.data_ptr()
    if start + size > storage.nbytes():
        raise _illegal_access(f"needs {size} bytes of a tensor that has {storage.nbytes() - start}")
    whole = torch.empty(0, dtype=torch.uint8, device=device).set_(storage)
    return whole[start : start + size].view(dtype).view(shape)


def optional(address: int | None, dtype: torch.dtype, *shape: int) -> Tensor | None:
    return on_device(address, dtype, *shape) if address else None
