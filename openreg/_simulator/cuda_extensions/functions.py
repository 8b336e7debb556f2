"""A kernel as the host sees it: with the card's limits on its launches."""

import ctypes
import math
from collections.abc import Sequence

from openreg import _C
from openreg._simulator.cards import card
from openreg._simulator.cuda_extensions import findings
from openreg._simulator.cuda_extensions.errors import Code, CudaError
from openreg._simulator.cuda_extensions.streams import working_on
from openreg._simulator.ptx import Module

Shape = tuple[int, int, int]

_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)
_MOST_THREADS = 1024
_DEFAULT_SHARED_BYTES = 48 * 1024  # More has to be asked for.


def _fits(shape: Shape, largest: Shape) -> bool:
    return all(0 < size <= most for size, most in zip(shape, largest, strict=True))


class Function:
    def __init__(self, module: Module, name: str) -> None:
        """Raises `KeyError` if the module has no such kernel."""
        self.kernel = module.kernel(name)
        self._dynamic_limits: dict[int, int] = {}  # By device.

    def _failure(self, code: Code, reason: str) -> CudaError:
        return CudaError(code, f"In {self.kernel.name}: {reason}")

    def dynamic_shared_limit(self) -> int:
        default = _DEFAULT_SHARED_BYTES - self.kernel.shared_bytes
        return self._dynamic_limits.get(_C.current_device(), default)

    def set_dynamic_shared_limit(self, size: int) -> None:
        most = card().shared_memory_per_block_optin - self.kernel.shared_bytes
        if not 0 <= size <= most:
            raise self._failure(
                Code.InvalidValue,
                f"{size} bytes of dynamic shared memory were asked for, and {card().name} has "
                f"{most} for this kernel.",
            )
        self._dynamic_limits[_C.current_device()] = size

    def _check(self, grid: Shape, block: Shape, shared_bytes: int) -> None:
        if not _fits(grid, _LARGEST_GRID):
            raise self._failure(
                Code.InvalidConfiguration,
                f"the grid is {grid}, and must be from (1, 1, 1) to {_LARGEST_GRID}.",
            )
        if not _fits(block, _LARGEST_BLOCK) or math.prod(block) > _MOST_THREADS:
            raise self._failure(
                Code.InvalidConfiguration,
                f"the block is {block}, and must be from (1, 1, 1) to {_LARGEST_BLOCK}, with at "
                f"most {_MOST_THREADS} threads.",
            )
        if math.prod(block) > self.kernel.max_threads:
            raise self._failure(
                Code.InvalidValue,
                f"the block is {block}, and the launch bounds allow {self.kernel.max_threads} "
                "threads.",
            )
        if self.kernel.shared_bytes > _DEFAULT_SHARED_BYTES:  # A real build stops at ptxas.
            raise self._failure(
                Code.InvalidValue,
                f"it has {self.kernel.shared_bytes} bytes of static shared memory, and the limit "
                f"is {_DEFAULT_SHARED_BYTES}.",
            )
        if not 0 <= shared_bytes <= self.dynamic_shared_limit():
            raise self._failure(
                Code.InvalidValue,
                f"the launch has {shared_bytes} bytes of dynamic shared memory, and the limit is "
                f"{self.dynamic_shared_limit()}. cudaFuncSetAttribute can raise it.",
            )

    def launch(
        self, grid: Shape, block: Shape, shared_bytes: int, handle: int, arguments: Sequence[int]
    ) -> None:
        """`arguments` has the address of each parameter's value."""
        self._check(grid, block, shared_bytes)
        sizes = self.kernel.parameter_sizes
        parameters = [ctypes.string_at(*each) for each in zip(arguments, sizes, strict=True)]
        with working_on(handle) as stream:
            if stream.device_index != _C.current_device():
                raise self._failure(
                    Code.InvalidResourceHandle,
                    f"the stream is on cuda:{stream.device_index}, and the current device is "
                    f"cuda:{_C.current_device()}. A CUDAGuard is missing.",
                )
            findings.check_launch(self.kernel.name, stream, parameters)
            self.kernel.launch(grid, block, shared_bytes, stream, parameters)
