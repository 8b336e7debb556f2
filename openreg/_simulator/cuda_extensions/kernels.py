"""The runtime's calls about kernels and variables.

Each names its subject by two addresses: that of a source's fat binary, and that of a name in it.
Both are null for a subject that was never registered.
"""

import ctypes
import functools
from typing import NamedTuple

import torch

from openreg._simulator.cards import card
from openreg._simulator.cuda_extensions import devices, fatbin, toolkit
from openreg._simulator.cuda_extensions.errors import Code, CudaError, from_c_string
from openreg._simulator.cuda_extensions.functions import Function
from openreg._simulator.ptx import Module


class _Binary(NamedTuple):
    module: Module
    architecture: int


@functools.cache
def _load(binary: int) -> _Binary:
    ptx = fatbin.read_ptx(binary)
    if ptx.architecture > toolkit.architecture():
        raise CudaError(
            Code.NoKernelImageForDevice,
            f"It was built for sm_{ptx.architecture}, which is newer than {card().name}.",
        )
    return _Binary(Module(ptx.text), ptx.architecture)


@functools.cache
def _function(binary: int, name: int) -> Function:
    if binary == 0:
        raise CudaError(Code.InvalidDeviceFunction, "The address is not a kernel's.")
    try:
        return Function(_load(binary).module, from_c_string(name))
    except KeyError:  # As when `__CUDA_ARCH__` decides which templates are instantiated.
        details = f"{from_c_string(name)} was compiled only for the host."
        raise CudaError(Code.InvalidDeviceFunction, details) from None


def launch(binary: int, name: int, arguments: int, shared: int, stream: int, *sizes: int) -> None:
    function = _function(binary, name)
    x, y, z, block_x, block_y, block_z = sizes
    addresses = (ctypes.c_size_t * len(function.kernel.parameter_sizes)).from_address(arguments)
    function.launch((x, y, z), (block_x, block_y, block_z), shared, stream, list(addresses))


def architecture(binary: int) -> int:
    return _load(binary).architecture


def shared_bytes(binary: int, name: int) -> int:
    return _function(binary, name).kernel.shared_bytes


def max_threads(binary: int, name: int) -> int:
    return _function(binary, name).kernel.max_threads


def dynamic_shared_limit(binary: int, name: int) -> int:
    return _function(binary, name).dynamic_shared_limit()


def set_dynamic_shared_limit(binary: int, name: int, size: int) -> None:
    _function(binary, name).set_dynamic_shared_limit(size)


def occupancy(binary: int, name: int, threads: int, dynamic_bytes: int) -> int:
    """The blocks that a multiprocessor holds, if registers are no limit."""
    function = _function(binary, name)
    if threads <= 0:
        raise CudaError(Code.InvalidValue, f"A block cannot have {threads} threads.")
    if threads > function.kernel.max_threads or dynamic_bytes > function.dynamic_shared_limit():
        return 0
    warps = (threads + 31) // 32
    shared = function.kernel.shared_bytes + dynamic_bytes + devices.reserved_shared_bytes()
    return min(
        devices.resident_blocks(),
        card().max_threads_per_multi_processor // (32 * warps),
        card().shared_memory_per_multiprocessor // max(shared, 1),
    )


def _variable(binary: int, name: int) -> torch.Tensor:
    if binary == 0:
        raise CudaError(Code.InvalidSymbol, "It is not a __device__ or __constant__ variable.")
    return _load(binary).module.variable(from_c_string(name))


def variable_size(binary: int, name: int) -> int:
    return _variable(binary, name).numel()


def variable_address(binary: int, name: int, offset: int, size: int) -> int:
    """Of `size` bytes at `offset`, which must be inside the variable."""
    variable = _variable(binary, name)
    if min(offset, size) < 0 or offset + size > variable.numel():
        raise CudaError(
            Code.InvalidValue,
            f"{size} bytes at offset {offset} pass the end of {from_c_string(name)}, which has "
            f"{variable.numel()}.",
        )
    return variable.data_ptr() + offset
