"""Reads the PTX that nvcc has put into an extension, from the extension's memory."""

import ctypes
import struct
from typing import NamedTuple

_WRAPPER = struct.Struct("<8xQ")  # The address of the header.
_HEADER = struct.Struct("<6xHQ")  # Its own size, and that of the entries after it.
_ENTRY = struct.Struct("<H2xIQI8xI")  # Kind, own size, code's size, compressed size, architecture.
_PTX = 1


class Ptx(NamedTuple):
    text: str
    architecture: int


def _read(layout: struct.Struct, address: int) -> tuple[int, ...]:
    return layout.unpack(ctypes.string_at(address, layout.size))


def read_ptx(wrapper: int) -> Ptx:
    """`wrapper` is the address that was given to `__cudaRegisterFatBinary`."""
    (header,) = _read(_WRAPPER, wrapper)
    header_size, size = _read(_HEADER, header)
    entry = header + header_size
    while entry < header + header_size + size:
        kind, entry_size, code_size, compressed_size, architecture = _read(_ENTRY, entry)
        if kind == _PTX and compressed_size == 0:
            code = ctypes.string_at(entry + entry_size, code_size)
            return Ptx(code.rstrip(b"\0").decode(errors="replace"), architecture)
        entry += entry_size + code_size
    raise NotImplementedError(
        "A source of this extension was compiled for a real GPU, and has no PTX that openreg can "
        "read. Build it with the nvcc in torch.utils.cpp_extension.CUDA_HOME, in CUDA mode."
    )
