"""Correct CUDA C++ kernels. Each runs under the sanitizer, which must stay quiet."""

import struct

import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.correct_program

DEVICE = "openreg"


def zeros(*shape, dtype=torch.float32):
    return torch.zeros(*shape, dtype=dtype, device=DEVICE)


def integers(count, high=100):
    return torch.randint(
        high, (count,), dtype=torch.int32, generator=torch.Generator().manual_seed(0)
    )


@pytest.mark.parametrize("block", [1, 7, 32, 100, 256])
def test_a_loop_over_the_grid(cuda, block):
    add = cuda("""extern "C" __global__ void kernel(const float* a, float s, float* out, long n) {
        for (long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
            out[i] = a[i] * s + 1;
    }""")
    x, out = torch.randn(1001), zeros(1001)
    add(3, block, x.to(DEVICE), 2.0, out, 1001)
    assert_close(out.cpu(), 2 * x + 1)


def test_threads_leave_nested_loops_at_different_times(cuda):
    def steps(n):
        total = 0
        for start in range(1, n):
            x = start
            while x != 1 and total <= 300:
                x, total = (3 * x + 1 if x % 2 else x // 2), total + 1
        return total

    count = cuda("""extern "C" __global__ void kernel(const int* in, int* out) {
        int total = 0;
        for (int start = 1; start < in[threadIdx.x]; ++start)
            for (int x = start; x != 1; ++total) {
                if (total > 300) goto done;
                x = x % 2 ? 3 * x + 1 : x / 2;
            }
        done: out[threadIdx.x] = total;
    }""")
    x, out = integers(70, 30), zeros(70, dtype=torch.int32)
    count(1, 70, x.to(DEVICE), out)
    assert out.tolist() == list(map(steps, x.tolist()))


def test_a_product_through_shared_tiles(cuda):
    multiply = cuda("""extern "C" __global__ void kernel(float* a, float* b, float* c, int n) {
        __shared__ float left[8][8], right[8][8];
        int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 8 + y, column = blockIdx.x * 8 + x;
        float sum = 0;
        for (int k = 0; k < n; k += 8) {
            left[y][x] = row < n && k + x < n ? a[row * n + k + x] : 0;
            right[y][x] = column < n && k + y < n ? b[(k + y) * n + column] : 0;
            __syncthreads();
            for (int i = 0; i < 8; ++i) sum += left[y][i] * right[i][x];
            __syncthreads();
        }
        if (row < n && column < n) c[row * n + column] = sum;
    }""")
    a, b = torch.randn(2, 21, 21)
    c = zeros(21, 21)
    multiply((3, 3), (8, 8), a.to(DEVICE), b.to(DEVICE), c, 21)
    assert_close(c.cpu(), a @ b)


def test_the_last_block_sums_what_the_others_left(cuda):
    total = cuda("""__device__ unsigned finished;
    extern "C" __global__ void kernel(const int* in, int* partial, int* out) {
        extern __shared__ int values[];
        __shared__ bool is_last;
        int t = threadIdx.x;
        values[t] = in[blockIdx.x * blockDim.x + t];
        __syncthreads();
        for (int half = blockDim.x / 2; half >= 32; half /= 2) {
            if (t < half) values[t] += values[t + half];
            __syncthreads();
        }
        if (t < 32) {
            int sum = values[t];
            for (int by = 16; by > 0; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
            if (t == 0) {
                partial[blockIdx.x] = sum;
                __threadfence();
                is_last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
            }
        }
        __syncthreads();
        if (is_last && t < gridDim.x) atomicAdd(out, partial[t]);
    }""")
    x, out = integers(5 * 128), zeros(1, dtype=torch.int32)
    for _ in range(2):
        total(5, 128, x.to(DEVICE), zeros(5, dtype=torch.int32), out, shared=512)
    assert out.item() == 2 * x.sum()
    assert not total.module.variable("finished").any()


def test_code_that_relies_on_a_warp_moving_in_step(cuda):
    total = cuda("""extern "C" __global__ void kernel(const int* in, int* out) {
        __shared__ volatile int old_style[64];
        __shared__ int new_style[32];
        int t = threadIdx.x;
        old_style[t] = new_style[t] = in[t];
        old_style[t + 32] = 0;
        for (int by = 16; by > 0; by /= 2) old_style[t] += old_style[t + by];
        __syncwarp();
        out[t] = t == 0 ? old_style[0] : new_style[31 - t];
    }""")
    x, out = integers(32), zeros(32, dtype=torch.int32)
    total(1, 32, x.to(DEVICE), out)
    assert out.tolist() == [x.sum(), *x.flip(0)[1:]]


def test_equal_values_and_early_returns_are_allowed(cuda):
    find = cuda("""extern "C" __global__ void kernel(const int* in, int* out, int n) {
        __shared__ int found;
        if (threadIdx.x >= n) return;
        found = 0;
        __syncthreads();
        if (in[threadIdx.x] > 50) found = 1;
        __syncthreads();
        *out = found;
    }""")
    out = zeros(1, dtype=torch.int32)
    find(2, 96, integers(70).to(DEVICE), out, 70)
    assert out.item() == 1


def test_a_vote_may_name_its_mode_first(cuda):
    vote = cuda("""extern "C" __global__ void kernel(int* out) {
        asm("{ .reg .pred p; setp.lt.u32 p, %1, 3; vote.ballot.sync.b32 %0, p, 0xffffffff; }"
            : "=r"(out[threadIdx.x]) : "r"(threadIdx.x));
    }""")
    out = zeros(32, dtype=torch.int32)
    vote(1, 32, out)
    assert out.tolist() == [0b111] * 32


def test_votes_and_shuffles(cuda):
    vote = cuda("""extern "C" __global__ void kernel(const int* in, int* out) {
        int t = threadIdx.x, x = in[t];
        out += t * 9;
        out[0] = __ballot_sync(~0u, x > 50);
        out[1] = __any_sync(~0u, x == 39) + 2 * __all_sync(~0u, x >= 0);
        out[2] = __shfl_up_sync(~0u, x, 3, 8);
        out[3] = __shfl_xor_sync(~0u, x, 5);
        out[4] = __shfl_sync(~0u, x, 2, 16);
        out[5] = __syncthreads_count(x > 50);
        out[6] = __reduce_max_sync(t % 32 < 16 ? 0xffff : 0xffff0000, x);
        out[7] = __popc(__match_any_sync(~0u, x % 3));
        unsigned odd = __ballot_sync(~0u, t % 2);
        out[8] = t % 2 ? __shfl_sync(odd, x, 1) : 0;
    }""")
    x, out = integers(64), zeros(64, 9, dtype=torch.int32)
    vote(1, 64, x.to(DEVICE), out)
    for t, row in enumerate(out.tolist()):
        warp = x[t // 32 * 32 :][:32]
        assert row[0] % 2**32 == sum(1 << i for i in range(32) if warp[i] > 50)
        assert row[1:] == [
            (39 in warp) + 2,
            x[t - 3 if t % 8 >= 3 else t],
            x[t ^ 5],
            x[t // 16 * 16 + 2],
            (x > 50).sum(),
            x[t // 16 * 16 :][:16].max(),
            (warp % 3 == x[t] % 3).sum(),
            warp[1] * (t % 2),
        ]


def test_local_arrays_calls_switches_and_constants(cuda):
    run = cuda("""__constant__ float weights[3] = {0.5f, 2, -1};
    struct Pair { int index; double value; };
    __device__ __noinline__ Pair pick(const float* values, int i) {
        if (i % 5 == 0) return {0, 0};
        return {i, values[i % 8] * weights[i % 3]};
    }
    extern "C" __global__ void kernel(const float* in, double* out) {
        float own[8];
        for (int i = 0; i < 8; ++i) own[i] = in[threadIdx.x] + i;
        Pair first = pick(own, threadIdx.x), second = pick(own, 1);
        out[threadIdx.x] = first.index + first.value + second.value;
    }""")
    x, out, t = torch.randn(40), zeros(40, dtype=torch.double), torch.arange(40)
    run(1, 40, x.to(DEVICE), out)
    first = (t + ((x + t % 8) * torch.tensor([0.5, 2, -1])[t % 3]).double()) * (t % 5 != 0)
    assert_close(out.cpu(), first + (x + 1) * 2)


def test_pointers_in_a_structure_that_is_indexed(cuda):
    scale = cuda("""struct List { float* tensors[3]; int sizes[3]; short factor; };
    extern "C" __global__ void kernel(List list) {
        if (threadIdx.x < list.sizes[blockIdx.x])
            list.tensors[blockIdx.x][threadIdx.x] *= list.factor;
    }""")
    tensors = [torch.ones(size, device=DEVICE) for size in (3, 9, 5)]
    scale(3, 16, struct.pack("3q3ih2x", *(each.data_ptr() for each in tensors), 3, 9, 5, -2))
    assert torch.cat(tensors).tolist() == [-2] * 17


def test_pointers_are_compared_and_subtracted(cuda):
    fill = cuda("""extern "C" __global__ void kernel(int* begin, int* end, int* other) {
        int* chosen = threadIdx.x % 2 ? begin : other;
        for (int* p = begin + threadIdx.x; p < end; p += 4) chosen[p - begin] = end - p;
    }""")
    x, other = zeros(10, dtype=torch.int32), zeros(10, dtype=torch.int32)
    fill(1, 4, x, x[8:], other)
    assert x.tolist() == [0, 7, 0, 5, 0, 3, 0, 1, 0, 0]
    assert other.tolist() == [8, 0, 6, 0, 4, 0, 2, 0, 0, 0]


def test_the_mathematical_library(cuda):
    run = cuda("""extern "C" __global__ void kernel(const float* in, float4* out, double2* wide) {
        float x = in[threadIdx.x];
        out[threadIdx.x] = {sinf(x * 1e6f), erff(x), powf(fabsf(x), x), tanhf(x) + log1pf(x * x)};
        wide[threadIdx.x] = {pow(fabs((double)x), 1.7), cos(x * 1e10) + exp((double)x)};
    }""")
    x, out, wide = torch.randn(50), zeros(50, 4), zeros(50, 2, dtype=torch.double)
    run(1, 50, x.to(DEVICE), out, wide)
    expected = [(x * 1e6).sin(), x.erf(), x.abs() ** x, x.tanh() + (x * x).log1p()]
    assert_close(out.cpu(), torch.stack(expected, 1))
    x = x.double()
    assert_close(wide.cpu(), torch.stack([x.abs() ** 1.7, (x * 1e10).cos() + x.exp()], 1))


def test_half_precision(cuda):
    run = cuda("""#include <cuda_fp16.h>
    #include <cuda_bf16.h>
    extern "C" __global__ void kernel(const __half2* in, __nv_bfloat16* out, __half* total) {
        __half2 x = in[threadIdx.x];
        __half2 y = __hmul2(x, __float2half2_rn(3));
        out[threadIdx.x] = __float2bfloat16(__low2float(y) - __high2float(y));
        atomicAdd(total, __hgt(x.x, x.y) ? __float2half(1) : __float2half(0));
    }""")
    x = torch.randn(40, 2).half()
    out, total = zeros(40, dtype=torch.bfloat16), zeros(1, dtype=torch.half)
    run(1, 40, x.to(DEVICE), out, total)
    y = (x * 3).float()
    assert torch.equal(out.cpu(), (y[:, 0] - y[:, 1]).bfloat16())
    assert total.item() == (x[:, 0] > x[:, 1]).sum()


def test_printf(cuda, capfd):
    cuda(r"""extern "C" __global__ void kernel(long n) {
        if (threadIdx.x % 2) printf("%s %02d: %.1f%% of %ld\n", "thread", threadIdx.x, 2.5f, n);
    }""")(1, 4, 2**40)
    torch.openreg.synchronize()
    assert capfd.readouterr().out == "".join(f"thread 0{t}: 2.5% of {2**40}\n" for t in (1, 3))


def test_cub_and_cooperative_groups(cuda):
    run = cuda("""#include <cooperative_groups.h>
    #include <cub/block/block_load.cuh>
    #include <cub/block/block_radix_sort.cuh>
    #include <cub/block/block_reduce.cuh>
    #include <cub/block/block_scan.cuh>
    #include <cub/block/block_store.cuh>
    extern "C" __global__ void kernel(const int* in, int* out, int* sums, int n) {
        using Load = cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
        using Sort = cub::BlockRadixSort<int, 64, 4>;
        using Scan = cub::BlockScan<int, 64>;
        using Reduce = cub::BlockReduce<int, 64>;
        using Store = cub::BlockStore<int, 64, 4, cub::BLOCK_STORE_TRANSPOSE>;
        __shared__ union {
            Load::TempStorage load; Sort::TempStorage sort; Scan::TempStorage scan;
            Reduce::TempStorage reduce; Store::TempStorage store;
        } shared;
        int items[4];
        Load(shared.load).Load(in, items, n, 1000);
        __syncthreads();
        int total = Reduce(shared.reduce).Sum(items[0], 50);
        if (threadIdx.x == 0) sums[0] = total;
        auto tile = cooperative_groups::tiled_partition<8>(cooperative_groups::this_thread_block());
        int pair = items[0] + tile.shfl_xor(items[0], 1);
        if (threadIdx.x == 9) sums[1] = pair;
        __syncthreads();
        Sort(shared.sort).Sort(items);
        __syncthreads();
        Scan(shared.scan).InclusiveSum(items, items);
        __syncthreads();
        Store(shared.store).Store(out, items, n);
    }""")
    x, out, sums = integers(230), zeros(230, dtype=torch.int32), zeros(2, dtype=torch.int32)
    run(1, 64, x.to(DEVICE), out, sums, 230)
    assert out.tolist() == x.sort().values.cumsum(0).tolist()
    assert sums.tolist() == [x[:200:4].sum(), x[32] + x[36]]
