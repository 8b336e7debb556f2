"""The runtime's allocations, copies and fills.

They are torch's own, on tensors that lie over the addresses, so every handler sees them.
"""

import ctypes
import enum

import torch

from openreg import _C, _device_module
from openreg._simulator.cuda_extensions import BRIDGE
from openreg._simulator.cuda_extensions.errors import Code, CudaError
from openreg._simulator.cuda_extensions.streams import stream_at, working_on


class _Memory(enum.IntEnum):
    """Both `orMemoryType` and `cudaMemoryType`."""

    PAGEABLE = 0
    PINNED = 1
    DEVICE = 2


class _Attributes(ctypes.Structure):
    """`orPointerAttributes`."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("device", ctypes.c_int),
        ("base", ctypes.c_size_t),
        ("size", ctypes.c_size_t),
        ("imported", ctypes.c_int),
    )


# The values of `cudaMemcpyKind` that say that a side is on a device.
_TO_DEVICE, _FROM_DEVICE, _KINDS = (1, 3), (2, 3), range(5)

_driver = ctypes.CDLL(str(BRIDGE))
_owners: dict[int, torch.Tensor] = {}


def _attributes(address: int) -> _Attributes:
    _C.init()
    attributes = _Attributes()
    _driver.orPointerGetAttributes(ctypes.byref(attributes), ctypes.c_void_p(address))
    return attributes


def memory_type(address: int) -> int:
    return int(_attributes(address).type)


def memory_device(address: int) -> int:
    attributes = _attributes(address)
    return -2 if attributes.type == _Memory.PAGEABLE else max(int(attributes.device), 0)


def device_holding(address: int) -> int | None:
    attributes = _attributes(address)
    return int(attributes.device) if attributes.type == _Memory.DEVICE else None


def memory_info(which: int) -> int:
    return _device_module.mem_get_info()[which]


def empty_cache() -> None:
    _device_module.empty_cache()


def _keep(tensor: torch.Tensor) -> int:
    if tensor.numel() == 0:
        return 0
    _owners[tensor.data_ptr()] = tensor
    return tensor.data_ptr()


def _owner_of(address: int) -> torch.Tensor:
    if address not in _owners:
        raise CudaError(Code.InvalidValue, f"{address:#x} is not allocated, or is freed already.")
    return _owners[address]


def allocate_cached(size: int, handle: int) -> int:
    with _device_module.stream(stream_at(handle)):
        return _keep(torch.empty(size, dtype=torch.uint8, device="openreg"))


def allocate(size: int, handle: int) -> int:
    if size < 0:  # As a `size_t`, it is at least 2 ** 63.
        raise CudaError(Code.MemoryAllocation)
    try:
        return allocate_cached(size, handle)
    except torch.OutOfMemoryError as error:
        raise CudaError(Code.MemoryAllocation, str(error)) from None


def allocate_pinned(size: int) -> int:
    if size < 0:
        raise CudaError(Code.MemoryAllocation)
    return _keep(torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True))


def free_cached(address: int) -> None:
    if address != 0:
        _owner_of(address)
        del _owners[address]


def free(address: int) -> None:
    """As CUDA's does, it waits for the work that may still use the memory."""
    if address != 0:
        owner = _owner_of(address)
        del _owners[address]
        _device_module.synchronize(None if owner.is_cpu else owner.get_device())


def free_after(address: int, handle: int) -> None:
    if address != 0:
        _owner_of(address).record_stream(stream_at(handle))
        del _owners[address]


def tensor_over(address: int, size: int, is_on_device: bool) -> torch.Tensor:
    """`size` bytes. If `is_on_device`, they must be where a device can reach them."""
    attributes = _attributes(address)
    if attributes.type == _Memory.PAGEABLE:
        if is_on_device or address == 0:
            raise CudaError(Code.InvalidValue, f"{address:#x} is not in a device's memory.")
    else:
        owner = _owners.get(address)
        room = attributes.base + attributes.size - address if owner is None else owner.numel()
        if size > room:
            raise CudaError(
                Code.InvalidValue,
                f"{size} bytes at {address:#x} pass the end of their allocation, after {room}.",
            )
    on_host = attributes.type != _Memory.DEVICE
    device = torch.device("cpu") if on_host else torch.device("openreg", attributes.device)
    storage = torch._C._construct_storage_from_data_pointer(address, device, size)
    return torch.empty(0, dtype=torch.uint8, device=device).set_(storage)


def _rows(address: int, pitch: int, width: int, height: int, is_on_device: bool) -> torch.Tensor:
    if min(pitch, width, height) < 0:
        raise CudaError(Code.InvalidValue, "A size is negative.")
    if pitch < width:
        raise CudaError(Code.InvalidPitchValue, f"Rows of {width} bytes are {pitch} apart.")
    flat = tensor_over(address, pitch * (height - 1) + width, is_on_device)
    return flat if height == 1 else flat.as_strided((height, width), (pitch, 1))


def copy(
    to: int,
    to_pitch: int,
    source: int,
    source_pitch: int,
    width: int,
    height: int,
    kind: int,
    handle: int,
    is_async: int,
) -> None:
    if kind not in _KINDS:
        raise CudaError(Code.InvalidMemcpyDirection)
    if width == 0 or height == 0:
        return
    written = _rows(to, to_pitch, width, height, kind in _TO_DEVICE)
    read = _rows(source, source_pitch, width, height, kind in _FROM_DEVICE)
    with working_on(handle) as stream, _device_module.stream(stream):
        if written.is_cpu and read.is_cpu:
            stream.synchronize()
        may_return_early = bool(is_async) and memory_type(to) != _Memory.PAGEABLE
        written.copy_(read, non_blocking=may_return_early)


def fill(to: int, pitch: int, value: int, width: int, height: int, handle: int) -> None:
    if width == 0 or height == 0:
        return
    written = _rows(to, pitch, width, height, is_on_device=True)
    with working_on(handle) as stream, _device_module.stream(stream):
        if written.is_cpu:
            stream.synchronize()
        written.fill_(value & 0xFF)
