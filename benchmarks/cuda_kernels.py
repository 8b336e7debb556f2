"""CUDA C++ kernels on the device, against the CPU's operators, Numba's simulator and PoCL."""

import functools
import importlib
import importlib.util
import os
import timeit
from collections.abc import Callable
from typing import Any

import torch

import openreg
from benchmarks.speed import fastest
from benchmarks.table import header, row
from benchmarks.workloads import Step

COUNT, BLOCK = 2**20, 256
# The simulator starts a Python thread for each of CUDA's, so it gets a few blocks. Its time is
# proportional to their count.
SIMULATED_BLOCKS = 4

_ADD = """
KERNEL void add(GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* out, int n) {
    int i = BLOCK_INDEX * BLOCK_SIZE + THREAD_INDEX;
    if (i < n) out[i] = a[i] + b[i];
}"""
_REDUCE = """
KERNEL void reduce(GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* out, int n) {
    SHARED float sums[256];
    int t = THREAD_INDEX, i = BLOCK_INDEX * 256 + t;
    sums[t] = i < n ? a[i] : 0;
    BARRIER;
    for (int width = 128; width > 0; width /= 2) {
        if (t < width) sums[t] += sums[t + width];
        BARRIER;
    }
    if (t == 0) out[BLOCK_INDEX] = sums[0];
}"""
# Each word in CUDA C++, and in OpenCL C.
_WORDS = {
    "KERNEL": ("__global__", "__kernel"),
    "GLOBAL": ("", "__global"),
    "SHARED": ("__shared__", "__local"),
    "BARRIER": ("__syncthreads()", "barrier(CLK_LOCAL_MEM_FENCE)"),
    "BLOCK_INDEX": ("blockIdx.x", "get_group_id(0)"),
    "BLOCK_SIZE": ("blockDim.x", "get_local_size(0)"),
    "THREAD_INDEX": ("threadIdx.x", "get_local_id(0)"),
}


def _spelt(source: str, language: int) -> str:
    for word, spellings in _WORDS.items():
        source = source.replace(word, spellings[language])
    return source


def _numbas_kernel(name: str) -> Any:
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    global cuda  # noqa: PLW0603  # The simulator looks for it among a kernel's globals.
    cuda = importlib.import_module("numba.cuda")

    def add(a: Any, b: Any, out: Any, n: int) -> None:
        if (i := cuda.grid(1)) < n:
            out[i] = a[i] + b[i]

    def reduce(a: Any, b: Any, out: Any, n: int) -> None:
        sums, t, i = cuda.shared.array(BLOCK, a.dtype), cuda.threadIdx.x, cuda.grid(1)
        sums[t] = a[i] if i < n else 0
        cuda.syncthreads()
        for width in (128, 64, 32, 16, 8, 4, 2, 1):
            if t < width:
                sums[t] += sums[t + width]
            cuda.syncthreads()
        if t == 0:
            out[cuda.blockIdx.x] = sums[0]

    return cuda.jit(add if name == "add" else reduce)


cuda: Any = None


def _simulated(name: str, x: torch.Tensor) -> float:
    part = x[: SIMULATED_BLOCKS * BLOCK].numpy()
    launch = _numbas_kernel(name)[SIMULATED_BLOCKS, BLOCK]
    seconds = timeit.timeit(lambda: launch(part, part, part.copy(), len(part)), number=1)
    return seconds * COUNT / len(part)


def _compiled_by_pocl(name: str, source: str, x: torch.Tensor) -> float:
    os.environ["POCL_MAX_PTHREAD_COUNT"] = "1"
    cl = importlib.import_module("pyopencl")
    queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
    kernel = getattr(cl.Program(context, _spelt(source, 1)).build(), name)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x.numpy()) for _ in range(3)]
    count = torch.tensor(COUNT, dtype=torch.int32).numpy()
    return fastest(lambda: kernel(queue, (COUNT,), (BLOCK,), *buffers, count).wait())


def _launch(
    name: str, source: str, x: torch.Tensor, y: torch.Tensor, expected: torch.Tensor
) -> Step:
    kernel = torch.cuda._compile_kernel(_spelt(source, 0), name)
    arguments = [x.cuda(), y.cuda(), out := torch.empty_like(expected, device="cuda"), COUNT]

    def launch() -> None:
        kernel((COUNT // BLOCK, 1, 1), (BLOCK, 1, 1), arguments)

    launch()
    torch.testing.assert_close(out.cpu(), expected, rtol=1e-4, atol=1e-4)
    return launch


def _if_installed(package: str, cell: Callable[[], str]) -> str:
    return cell() if importlib.util.find_spec(package) else "not installed"


def _report_kernel(name: str, source: str) -> None:
    x, y = torch.randn(2, COUNT)
    eager = functools.partial(torch.add, x, y, out=torch.empty_like(x))  # Without page faults.
    if name == "reduce":
        eager = functools.partial(torch.sum, x.view(-1, BLOCK), 1)
    cpu = fastest(eager)
    with openreg.as_cuda():
        launch = _launch(name, source, x, y, eager())
        plain = fastest(launch)
        with openreg.sanitize():
            checked = fastest(launch)
    row(
        name,
        f"{cpu * 1e3:.2g} ms",
        f"{plain / cpu:.1f}",
        f"{checked / cpu:.1f}",
        _if_installed("numba", lambda: f"{_simulated(name, x) / checked:.0f}"),
        _if_installed("pyopencl", lambda: f"{_compiled_by_pocl(name, source, x) / cpu:.1f}"),
    )


def report(budget: float) -> None:
    torch.set_num_threads(1)
    others = "Numba's simulator over ours, sanitized", "PoCL over the CPU"
    header("CUDA C++ kernel", "CPU", "Over the CPU", "Sanitized", *others)
    _report_kernel("add", _ADD)
    _report_kernel("reduce", _REDUCE)
