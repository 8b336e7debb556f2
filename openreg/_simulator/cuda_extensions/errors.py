"""CUDA's errors, as an extension gets them."""

import ctypes
import enum
import functools
from typing import NoReturn


class Code(enum.IntEnum):
    """The values of `cudaError_t` that can arise here."""

    Success = 0
    InvalidValue = 1
    MemoryAllocation = 2
    InvalidConfiguration = 9
    InvalidPitchValue = 12
    InvalidSymbol = 13
    InvalidMemcpyDirection = 21
    MissingConfiguration = 52
    InvalidDeviceFunction = 98
    InvalidDevice = 101
    NoKernelImageForDevice = 209
    InvalidResourceHandle = 400
    NotReady = 600
    IllegalAddress = 700
    Assert = 710
    IllegalInstruction = 715
    MisalignedAddress = 716
    LaunchFailure = 719
    NotSupported = 801
    StreamCaptureUnsupported = 900
    StreamCaptureInvalidated = 901
    Unknown = 999


_TEXTS: dict[int, str] = {
    Code.Success: "no error",
    Code.InvalidValue: "invalid argument",
    Code.MemoryAllocation: "out of memory",
    Code.InvalidConfiguration: "invalid configuration argument",
    Code.InvalidPitchValue: "invalid pitch argument",
    Code.InvalidSymbol: "invalid device symbol",
    Code.InvalidMemcpyDirection: "invalid copy direction for memcpy",
    Code.MissingConfiguration: "__global__ function call is not configured",
    Code.InvalidDeviceFunction: "invalid device function",
    Code.InvalidDevice: "invalid device ordinal",
    Code.NoKernelImageForDevice: "no kernel image is available for execution on the device",
    Code.InvalidResourceHandle: "invalid resource handle",
    Code.NotReady: "device not ready",
    Code.IllegalAddress: "an illegal memory access was encountered",
    Code.Assert: "device-side assert triggered",
    Code.IllegalInstruction: "an illegal instruction was encountered",
    Code.MisalignedAddress: "misaligned address",
    Code.LaunchFailure: "unspecified launch failure",
    Code.NotSupported: "operation not supported",
    Code.StreamCaptureUnsupported: "operation not permitted when stream is capturing",
    Code.StreamCaptureInvalidated: "operation failed due to a previous error during capture",
    Code.Unknown: "unknown error",
}
_UNRECOGNIZED = "unrecognized error code"


class CudaError(RuntimeError):
    """A failure that the runtime returns as a code. Bridge.cpp reads the attributes."""

    def __init__(self, code: int, details: str = "") -> None:
        self.code = int(code)
        self.text = f"{_TEXTS.get(code, _UNRECOGNIZED)}\n{details}".strip()
        self.is_sticky = Code.IllegalAddress <= code <= Code.LaunchFailure
        super().__init__(f"CUDA error: {self.text}")


@functools.cache
def _buffer(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(text.encode())


def to_c_string(text: str) -> int:
    """An address that stays valid."""
    return ctypes.addressof(_buffer(text))


def from_c_string(address: int) -> str:
    return ctypes.string_at(address).decode()


def error_name(code: int) -> int:
    if code not in _TEXTS:
        return to_c_string(_UNRECOGNIZED)
    return to_c_string("cudaSuccess" if code == Code.Success else f"cudaError{Code(code).name}")


def error_string(code: int) -> int:
    return to_c_string(_TEXTS.get(code, _UNRECOGNIZED))


def fail(code: int) -> NoReturn:
    raise CudaError(code)


def refuse(what: int) -> NoReturn:
    raise NotImplementedError(
        f"{from_c_string(what)} needs a real GPU. docs/cuda-extensions.md lists what openreg "
        "offers to a CUDA extension."
    )
