"""A large launch follows the path of one sample block. Other blocks may leave it anywhere."""

import pytest
import torch
from torch.testing import assert_close

import openreg

DEVICE = "openreg"
BLOCKS, THREADS = 1500, 64
# The first block, the sample, its neighbour and the last.
ODD_BLOCKS = [0, BLOCKS // 2, BLOCKS // 2 + 1, BLOCKS - 1]


def kernel_of(body):
    return f"""extern "C" __global__ void kernel(const float* x, float* y, int n, int odd) {{
        __shared__ __align__(16) float a[{THREADS}];
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        {body}
    }}"""


SUMS = {
    "halving": "for (int w = blockDim.x / 2; w; w /= 2)"
    " { if (t < w) a[t] += a[t + w]; __syncthreads(); }",
    "interleaved": "for (int w = 1; w < blockDim.x; w *= 2)"
    " { if (t % (2 * w) == 0) a[t] += a[t + w]; __syncthreads(); }",
    "branching on values": "for (int w = 32; w; w /= 2)"
    " { if (t < w && a[t + w] != 0) a[t] += a[t + w]; __syncthreads(); }",
    "shuffles": "float v = a[t % 32] + a[t % 32 + 32]; __syncthreads();"
    "for (int w = 16; w; w /= 2) v += __shfl_down_sync(~0u, v, w); if (t == 0) a[0] = v;",
    "vectors": "float4 v = ((float4*)a)[t % 16]; __syncthreads(); if (t < 16)"
    " a[t] = v.x + v.y + v.z + v.w; __syncthreads();"
    "if (t == 0) for (int k = 1; k < 16; ++k) a[0] += a[k];",
}


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("count", [BLOCKS * THREADS, BLOCKS * THREADS // 2 + 9, 1000])
def test_sums_of_blocks(cuda, name, count):
    launch = cuda(
        kernel_of(
            f"a[t] = i < n ? x[i] : 0; __syncthreads(); {SUMS[name]}"
            "if (t == 0) y[blockIdx.x] = a[0];"
        )
    )
    x = torch.randint(3, (count,), generator=torch.Generator().manual_seed(0)).float()
    expected = torch.cat([x, torch.zeros(BLOCKS * THREADS - count)]).view(BLOCKS, -1).sum(1)
    launch(BLOCKS, THREADS, x.to(DEVICE), y := torch.empty(BLOCKS, device=DEVICE), count, 0)
    assert_close(y.cpu(), expected)
    with openreg.sanitize():
        launch(BLOCKS, THREADS, x.to(DEVICE), y := torch.empty(BLOCKS, device=DEVICE), count, 0)
        assert_close(y.cpu(), expected)


# Each goes wrong in the block `odd` alone.
BUGS = {
    "barrier": (
        "a[t] = x[i]; if (blockIdx.x != odd) __syncthreads(); y[i] = a[63 - t];",
        "thread-race",
    ),
    "stray store": (
        "a[t] = t; if (t == 5) a[5 + (blockIdx.x == odd)] = n; y[i] = a[t]; __syncthreads();",
        "thread-race",
    ),
    "unwritten": (
        "if (t < 64 - (blockIdx.x == odd)) a[t] = t; __syncthreads(); y[i] = a[63 - t] + 1;",
        "uninitialized-read",
    ),
    "unwritten end of a vector": (
        "if (t < 64 - (blockIdx.x == odd)) a[t] = t; __syncthreads();"
        "if (t < 16) { float4 v = ((float4*)a)[t]; y[i] = v.x + v.y + v.z + v.w; }",
        "uninitialized-read",
    ),
    "vectors that overlap a store": (
        "a[t] = t; __syncthreads(); if (t < 16) ((float4*)a)[t] = make_float4(n, n, n, odd);"
        "if (blockIdx.x != odd) __syncthreads(); y[i] = a[t | 3];",
        "thread-race",
    ),
    "bounds": (
        "a[t + (blockIdx.x == odd)] = t; __syncthreads(); y[i] = a[63 - t];",
        "out-of-bounds",
    ),
    "divergent barrier": (
        "a[t] = t; if (t < 64 - (blockIdx.x == odd)) __syncthreads(); y[i] = a[t];",
        "bad-barrier",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_in_any_one_block(cuda, name):
    body, kind = BUGS[name]
    launch = cuda(kernel_of(body))
    with openreg.sanitize():
        x, y = (torch.zeros(BLOCKS * THREADS, device=DEVICE) for _ in range(2))
        launch(BLOCKS, THREADS, x, y, 100, -1)
        for odd in ODD_BLOCKS:
            with pytest.raises(openreg.HazardError, match=rf"(?s){kind}.*block \({odd}, 0, 0\)"):
                launch(BLOCKS, THREADS, x, y, 100, odd)


def test_a_race_is_found_in_the_first_block_whose_values_differ(cuda):
    launch = cuda(kernel_of("a[t / 2] = x[i]; __syncthreads(); y[i] = a[t / 2];"))
    with openreg.sanitize():
        x, y = (torch.zeros(BLOCKS * THREADS, device=DEVICE) for _ in range(2))
        launch(BLOCKS, THREADS, x, y, 0, 0)
        x[900 * THREADS + 7] = 1
        with pytest.raises(openreg.HazardError, match=r"(?s)thread-race.*block \(900, 0, 0\)"):
            launch(BLOCKS, THREADS, x, y, 0, 0)


def test_an_unrolled_loop_reports_its_bug_once(cuda):
    launch = cuda(kernel_of("\n#pragma unroll 1\nfor (int k = 0; k < n; ++k) y[i] += x[k + odd];"))
    with openreg.sanitize(ignore=["out-of-bounds:kernel"]) as summary:
        x, y = torch.zeros(1, device=DEVICE), torch.zeros(BLOCKS * THREADS, device=DEVICE)
        launch(BLOCKS, THREADS, x, y, 5, 1)
    assert summary.ignored == {"out-of-bounds:kernel": 1}
