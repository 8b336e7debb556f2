"""Bugs in CUDA C++ kernels. Their nearest correct kernels are in test_cuda_kernels.py, or here."""

import struct

import pytest
import torch

import openreg

DEVICE = "openreg"


def kernel_of(body):
    """Its body starts on the second line."""
    return f'extern "C" __global__ void kernel(int* x, int n) {{ int t = threadIdx.x;\n{body}\n}}'


# The wrong body, the mended one and the finding, for two blocks of 64, 100 elements and n = 50.
BUGS = {
    "padding": (
        "x[blockIdx.x * 64 + t] = 1;",
        "if (blockIdx.x * 64 + t < 100) x[blockIdx.x * 64 + t] = 1;",
        r"out-of-bounds.*block \(1, 0, 0\), thread \(36, 0, 0\) stores .* at offset 100",
    ),
    "another allocation": (
        "if (t == 0) x[128] = 1;",
        "if (t == 0) x[99] = 1;",
        "out-of-bounds.*`argument 0` at offset 128",
    ),
    "shared array": (
        "__shared__ int a[63], b[64]; b[t] = a[t] = t; __syncthreads(); x[0] = a[n] + b[n];",
        "__shared__ int a[64], b[64]; b[t] = a[t] = t; __syncthreads(); x[0] = a[n] + b[n];",
        r"out-of-bounds.*thread \(63, 0, 0\) stores to `a` at offset 63",
    ),
    "local array": (
        "int a[50]; for (int i = 0; i <= n; ++i) a[i] = i; x[0] = a[n / 2];",
        "int a[51]; for (int i = 0; i <= n; ++i) a[i] = i; x[0] = a[n / 2];",
        "out-of-bounds.*local arrays` at offset 50",
    ),
    "missing barrier": (
        "__shared__ int a[64]; a[t] = t; x[t] = a[63 - t];",
        "__shared__ int a[64]; a[t] = t; __syncthreads(); x[t] = a[63 - t];",
        r"thread-race.*thread \(63, 0, 0\) stores.*thread \(0, 0, 0\) loads `a` at offset 63",
    ),
    "overwritten too early": (
        "__shared__ int a[64]; int s = 0; for (int i = 0; i < n; ++i) "
        "{ a[t] = i; __syncthreads(); s += a[63 - t]; } x[t] = s;",
        "__shared__ int a[64]; int s = 0; for (int i = 0; i < n; ++i) "
        "{ a[t] = i; __syncthreads(); s += a[63 - t]; __syncthreads(); } x[t] = s;",
        "thread-race.*earlier: .* loads `a`.*now: .* stores to `a`",
    ),
    "missing barrier in global memory": (
        "if (blockIdx.x) return; if (t == 0) x[99] = n; __threadfence(); x[t] = x[n + 49];",
        "if (blockIdx.x) return; if (t == 0) x[99] = n; __syncthreads(); x[t] = x[n + 49];",
        r"thread-race.*thread \(0, 0, 0\) stores.*thread \(1, 0, 0\) loads .* at offset 99",
    ),
    "shift in place": (
        "if (blockIdx.x) return; int next = x[t + 1]; x[t] = next + n;",
        "if (blockIdx.x) return; int next = x[t + 1]; __syncthreads(); x[t] = next + n;",
        "thread-race.*earlier: .* loads.*now: .* stores",
    ),
    "one element for two threads": (
        "if (blockIdx.x == 0) x[t / 2] = t + n;",
        "if (blockIdx.x == 0) x[t / 2] = t / 2 + n;",
        r"thread-race.*thread \(0, 0, 0\) stores.*thread \(1, 0, 0\) stores",
    ),
    "between blocks": (
        "if (t == 0) x[0] += 1;",
        "if (t == 0) atomicAdd(x, 1);",
        r"program-race.*block \(0, 0, 0\) stored.*block \(1, 0, 0\), thread \(0, 0, 0\)",
    ),
    "barrier in a branch": (
        "if (t < n) __syncthreads(); x[t] = 1;",
        "if (n > 3) __syncthreads(); x[t] = 1;",
        r"bad-barrier.*do not reach.*thread \(50, 0, 0\)",
    ),
    "shuffle in a branch": (
        "int s = t; if (t < n) s = __shfl_sync(~0u, s, 0); x[t] = s;",
        "int s = t, m = __ballot_sync(~0u, t < n); if (t < n) s = __shfl_sync(m, s, 0); x[t] = s;",
        r"bad-barrier.*names a lane.*thread \(32, 0, 0\)",
    ),
    "shuffle after a return": (
        "if (t >= n) return; x[t] = __shfl_down_sync(~0u, t, 1);",
        "if (t >= n) return; x[t] = __shfl_up_sync(~0u, t, 1);",
        r"bad-barrier.*lane that was absent.*thread \(49, 0, 0\) shuffles",
    ),
    "unwritten shared memory": (
        "__shared__ int a[64]; if (t < n) a[t] = 1; __syncthreads(); x[t] = a[63 - t] + 1;",
        "__shared__ int a[64]; if (t < n) a[t] = 1; __syncthreads(); x[t] = t < n ? a[t] + 1 : 0;",
        "uninitialized-read.*loads `a` at offset 63",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_and_its_fix_is_quiet(cuda, name):
    wrong, mended, finding = BUGS[name]
    with openreg.sanitize():
        x, _neighbour = (torch.zeros(100, dtype=torch.int32, device=DEVICE) for _ in range(2))
        cuda(kernel_of(mended))(2, 64, x, 50)
        x.copy_(torch.arange(100))
        with pytest.raises(openreg.HazardError, match=f"(?s){finding}") as raised:
            cuda(kernel_of(wrong))(2, 64, x, 50)
    assert "test.cu:2" in str(raised.value)


# With an index that varies, nvcc reads the whole struct through a register.
VIEW = """
struct View { int* data; long strides[8]; };
extern "C" __global__ void kernel(View view, int axis) {
    view.data[threadIdx.x * view.strides[axis]] = 1;
}
"""


def test_a_pointer_in_a_struct_is_held_to_its_own_tensor(cuda):
    def fill(stride):
        cuda(VIEW)(1, 2, struct.pack("9q", x.data_ptr(), 0, stride, *[0] * 6), 1)

    with openreg.sanitize():
        x, other = (torch.zeros(100, dtype=torch.int32, device=DEVICE) for _ in range(2))
        fill(99)
        assert x.nonzero().flatten().tolist() == [0, 99]
        with pytest.raises(openreg.HazardError, match="outside `argument 0, byte 0`"):
            fill((other.data_ptr() - x.data_ptr()) // 4)


@pytest.mark.parametrize(
    "body",
    [
        "atomicAdd(x + t, n);",
        "atomicCAS(x + t, 0, n);",
        "__shared__ int* volatile loaded[4]; loaded[t] = x; loaded[t][t] = n;",
    ],
)
def test_any_kind_of_write_races_with_another_stream(cuda, body):
    launch, side = cuda(kernel_of(body)), torch.openreg.Stream()
    with openreg.sanitize():
        x = torch.zeros(4, dtype=torch.int32, device=DEVICE)
        launch(1, 4, x, 5)
        side.wait_stream(torch.openreg.current_stream())
        with side:
            assert x.tolist() == [5] * 4
        launch(1, 4, x, 5)
        with side, pytest.raises(openreg.HazardError, match=r"(?s)stream-race.*kernel wrote"):
            x.sum()


def test_atomics_on_two_streams_do_not_race(cuda):
    launch = cuda(kernel_of("atomicAdd(x + t, n);"))
    with openreg.sanitize():
        x = torch.zeros(4, dtype=torch.int32, device=DEVICE)
        torch.openreg.synchronize()
        for _ in range(2):
            with torch.openreg.Stream():
                launch(1, 4, x, 5)
        torch.openreg.synchronize()
        assert x.tolist() == [10] * 4


@pytest.mark.parametrize("type", ["int", "unsigned"])
def test_an_offset_that_wraps(cuda, type):
    def clear_rows(index_type, count):
        body = f"((char*)x)[({index_type})blockIdx.x * n] = 0;"
        cuda(kernel_of(body))(count, 1, x, 2**30)

    x = torch.empty(5, 2**30, dtype=torch.int8, device=DEVICE)
    with openreg.sanitize():
        clear_rows("long", 5)
        clear_rows(type, 2 if type == "int" else 4)
        cuda(kernel_of("x[(t + 1) * 2654435761u % 100] = 1;"))(1, 64, x[0, :400].clone(), 0)
        with pytest.raises(openreg.HazardError, match=r"(?s)offset-overflow.*test.cu:2.*int64_t"):
            clear_rows(type, 5)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("((int*)(long)n)[t * 1000] = 1;", "illegal memory access"),
        ("__shared__ int a[4]; a[t] = 1; __syncthreads(); x[t] = a[n * 100];", "illegal memory"),
        ("*(int4*)(x + 1) = {n, n, n, n};", "misaligned address"),
        ("assert(t != 2);", r"thread \(2, 0, 0\), at .*test.cu:2: Assertion `t != 2` failed"),
    ],
)
def test_a_fault_is_a_device_error(cuda, body, error):
    cuda(kernel_of(body))(1, 4, torch.zeros(8, dtype=torch.int32, device=DEVICE), 48)
    with pytest.raises(RuntimeError, match=error):
        torch.openreg.synchronize()


def test_an_instruction_that_cannot_run_is_named(cuda):
    launch = cuda(kernel_of('asm volatile("cp.async.wait_all;");'))
    with pytest.raises(NotImplementedError, match=r"test.cu:2: .*`cp.async.wait_all`"):
        launch(1, 1, 0, 0)


@pytest.mark.needs("graph")
def test_a_graph_replays_a_launch(cuda):
    launch, x = cuda(kernel_of("x[t] += n;")), torch.zeros(4, dtype=torch.int32, device=DEVICE)
    with torch.openreg.graph(graph := torch.openreg.Graph()):
        launch(1, 4, x, 5)
    graph.replay()
    graph.replay()
    assert x.tolist() == [10] * 4
