"""`torch.cuda._compile_kernel`."""

import pytest
import torch

pytestmark = [
    pytest.mark.skipif(not torch._C._has_cuda, reason="NVRTC comes with a CUDA build of torch"),
    pytest.mark.usefixtures("nvcc"),
]

REVERSE = """
template <typename T>
__global__ void reverse(T* x, double factor, int n) {
  extern __shared__ T staged[];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = staged[n - 1 - threadIdx.x] * factor;
}
"""


@pytest.fixture
def reverse(nvcc):
    return torch.cuda._compile_kernel(REVERSE, "reverse<float>")


def test_a_template_runs_with_its_arguments(reverse):
    x = torch.randn(40)
    y = x.cuda()
    reverse(block=(40, 1, 1), args=[y, 0.5, 40], shared_mem=160)
    torch.testing.assert_close(y.cpu(), x.flip(0) / 2)


def test_large_shared_memory_has_to_be_configured(reverse):
    x = torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="set_shared_memory_config"):
        reverse(args=[x, 3.0, 1], shared_mem=65536)
    reverse.set_shared_memory_config(65536)
    reverse(args=[x, 3.0, 1], shared_mem=65536)
    assert x.item() == 3


def test_a_bad_launch_raises(reverse):
    x = torch.ones(1, device="cuda")
    with pytest.raises(RuntimeError, match="the block is"):
        reverse(block=(2048, 1, 1), args=[x, 1.0, 1])
    with pytest.raises(TypeError, match=r"takes 3 arguments \(2 given\)"):
        reverse(args=[x, 1.0])


def test_the_compilers_errors_reach_the_user():
    with pytest.raises(RuntimeError, match='identifier "missing" is undefined'):
        torch.cuda._compile_kernel("__global__ void f() { missing(); }", "f")
