"""`torch.cuda._compile_kernel`. torch's own code runs, over these two libraries."""

import ctypes
from typing import Any, NoReturn

from openreg._simulator.cuda_extensions.functions import Function
from openreg._simulator.ptx import Module

_MAX_DYNAMIC_SHARED_BYTES = 8  # A `CUfunction_attribute`.


class Compiler:
    """NVRTC, which here gives PTX with line numbers where it is asked for machine code."""

    def __init__(self, real: ctypes.CDLL) -> None:
        self._real = real
        self.nvrtcGetCUBINSize, self.nvrtcGetCUBIN = real.nvrtcGetPTXSize, real.nvrtcGetPTX

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def nvrtcCompileProgram(self, program: ctypes.c_void_p, count: int, given: Any) -> Any:
        options = [*given[:count], b"-lineinfo"]
        array = (ctypes.c_char_p * len(options))(*options)
        return self._real.nvrtcCompileProgram(program, len(options), array)


class Driver:
    """The calls of libcuda that torch makes through ctypes. A failure is raised, not returned."""

    def __init__(self) -> None:
        self._objects: list[Any] = [None]  # By handle.

    def __getattr__(self, name: str) -> NoReturn:
        raise NotImplementedError(f"{name} is not available in openreg's CUDA mode")

    def _hand_out(self, reference: Any, value: Module | Function) -> int:
        self._objects.append(value)
        reference._obj.value = self._objects.index(value)
        return 0

    def cuModuleLoadData(self, result: Any, image: bytes) -> int:
        if image.startswith(b"\x7fELF"):
            raise NotImplementedError("A cubin needs a real GPU. openreg runs only PTX.")
        return self._hand_out(result, Module(image.rstrip(b"\0").decode()))

    def cuModuleGetFunction(self, result: Any, module: Any, name: bytes) -> int:
        try:
            return self._hand_out(result, Function(self._objects[module.value], name.decode()))
        except KeyError:
            raise RuntimeError("CUDA error: named symbol not found") from None

    def cuFuncSetAttribute(self, function: Any, attribute: int, value: int) -> int:
        if attribute == _MAX_DYNAMIC_SHARED_BYTES:
            self._objects[function.value].set_dynamic_shared_limit(value)
        return 0

    def cuLaunchKernel(self, handle: Any, *rest: Any) -> int:
        x, y, z, block_x, block_y, block_z, shared, stream, arguments, _ = rest
        function = self._objects[handle.value]
        count = len(function.kernel.parameter_sizes)
        if len(arguments) < count:  # A real driver reads past the end of the array.
            raise TypeError(f"The kernel takes {count} arguments ({len(arguments)} given)")
        block = (block_x, block_y, block_z)
        function.launch((x, y, z), block, shared, stream.value or 0, arguments[:count])
        return 0


driver = Driver()
