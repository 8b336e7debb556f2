"""The example extension, built outside the tree against the installed headers and library."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from openreg import extensions
from openreg._testing import hold, record_launches

EXAMPLE = Path(__file__).parents[3] / "examples" / "extension"
DEVICE = "openreg"

Kernel = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)


class LaunchInfo(ctypes.Structure):
    _fields_ = (
        ("op", ctypes.c_char_p),
        ("reads", ctypes.c_void_p),
        ("read_count", ctypes.c_size_t),
        ("writes", ctypes.c_void_p),
        ("write_count", ctypes.c_size_t),
        ("arguments", ctypes.c_void_p),
        ("argument_size", ctypes.c_size_t),
    )


def launch(kernel, *writes):
    """Through the C call. An `at::Tensor` is one pointer, to what `_cdata` points to."""
    library = ctypes.CDLL(str(Path(extensions.library_paths()[0], "libopenreg_runtime.so")))
    library.openregLaunch.restype = ctypes.c_char_p
    tensors = [ctypes.c_void_p(tensor._cdata) for tensor in writes]
    handles = (ctypes.c_void_p * len(writes))(*map(ctypes.addressof, tensors))
    info = LaunchInfo(b"test::kernel", None, 0, ctypes.addressof(handles), len(writes), None, 0)
    return library.openregLaunch(ctypes.byref(info), kernel)


def test_the_example_adds_an_operator(python, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    python("setup.py", "build_ext", "--inplace", cwd=tmp_path, env={"CXXFLAGS": "-O0 -g0"})
    torch.ops.load_library(tmp_path / "fused.so")
    x, y = torch.arange(12.0).reshape(2, 2, 3)
    a, b = x.to("openreg:1").t(), y.to("openreg:1").t()
    stream = torch.openreg.Stream(1)
    stream.wait_stream(torch.openreg.current_stream(1))
    with stream:
        with hold(stream), record_launches() as launches:
            result = torch.ops.fused.axpy(2, a, b)
            assert not stream.query()
        assert torch.equal(result.cpu(), (2 * x + y).t())
    assert launches[-1] == ("fused::axpy", "kernel", stream, 2, 1)
    with pytest.raises(RuntimeError, match="same device"):
        torch.ops.fused.axpy(2, a, b.cpu())


def test_the_c_call_writes_through_a_view():
    x = torch.zeros(3, device=DEVICE)

    @Kernel
    def store(data, arguments):
        ctypes.c_float.from_address(data[0]).value = 5

    assert launch(store, x[1:]) is None
    assert x.tolist() == [0, 5, 0]


def test_a_kernels_failure_is_raised_by_the_next_wait():
    message = ctypes.create_string_buffer(b"it went wrong")
    kernel = Kernel(lambda data, arguments: ctypes.addressof(message))
    assert launch(kernel, torch.zeros(1, device=DEVICE)) is None
    with pytest.raises(RuntimeError, match="it went wrong"):
        torch.openreg.synchronize()


def test_the_c_call_returns_its_refusals():
    kernel = Kernel(lambda data, arguments: None)
    x = torch.zeros(4, device=DEVICE)
    assert b"takes strided openreg tensors" in launch(kernel, torch.zeros(4))
    assert b"takes strided openreg tensors" in launch(kernel, x.to_sparse())
    assert b"same device" in launch(kernel, x, x.to("openreg:1"))
    x.untyped_storage().resize_(0)
    assert b"larger than its storage" in launch(kernel, x)


def test_the_c_headers_are_c():
    source = "#include <openreg.h>\n#include <openreg_launch.h>\nopenregLaunchInfo info;\n"
    command = [
        "cc",
        "-xc",
        "-std=c99",
        "-Werror",
        "-fsyntax-only",
        "-I",
        *extensions.include_paths(),
        "-",
    ]
    assert subprocess.run(command, input=source, text=True, check=False).returncode == 0
