import ctypes
from pathlib import Path

import pytest
import torch

from openreg._simulator.ptx import Module


def to_bytes(value, size):
    if isinstance(value, torch.Tensor):
        return value.data_ptr().to_bytes(8, "little")
    if isinstance(value, float):
        return bytes(ctypes.c_float(value) if size == 4 else ctypes.c_double(value))
    return value if isinstance(value, bytes) else value.to_bytes(size, "little", signed=True)


def padded(dimensions):
    return (*(dimensions if isinstance(dimensions, tuple) else (dimensions,)), 1, 1)[:3]


@pytest.fixture(scope="session")
def cuda():
    """Compiles CUDA C++ that has one `extern "C"` kernel, `kernel`. Gives its launch."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="It comes with torch's CUDA build.")
    folders = Path(torch.__file__).parents[1].glob("nvidia/*/include")
    headers = [f"-I{each}" for folder in folders for each in (folder, folder / "cccl")]

    def build(source, name="kernel"):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"test.cu", 0, [], [])
        options = [each.encode() for each in ("-arch=compute_80", "-lineinfo", *headers)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
        ptx = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
        nvrtc.nvrtcGetPTX(program, ptx)
        module = Module(ptx.decode())
        kernel = module.kernel(name)

        def launch(grid, block, *arguments, shared=0):
            parameters = list(map(to_bytes, arguments, kernel.parameter_sizes))
            stream = torch.openreg.current_stream()
            kernel.launch(padded(grid), padded(block), shared, stream, parameters)

        launch.module = module
        return launch

    return build
