"""The language's features, each against torch, with the sanitizer on to show no false alarm."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close
from triton.tools.tensor_descriptor import TensorDescriptor

import openreg


@pytest.fixture(autouse=True, params=["plain", "sanitized"])
def both_ways(request):
    torch.manual_seed(0)
    if request.param == "plain":
        yield
    else:
        with openreg.sanitize():
            yield


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to("openreg", dtype)


def zeros(*shape, dtype=torch.int32):
    return torch.zeros(shape, dtype=dtype, device="openreg")


@triton.jit
def tile(M: tl.constexpr, N: tl.constexpr):
    return tl.arange(0, M)[:, None] * N + tl.arange(0, N)


def test_a_softmax_of_strided_rows_with_a_mask():
    @triton.jit
    def softmax(x, out, stride, n, BLOCK: tl.constexpr):
        row, i = tl.program_id(0), tl.arange(0, BLOCK)
        values = tl.load(x + row * stride + i, i < n, other=-float("inf"))
        powers = tl.exp(values - tl.max(values))
        tl.store(out + row * n + i, powers / tl.sum(powers), i < n)

    x = randn(300, 1100)[:, :1000]
    out = x.new_empty(x.shape)
    softmax[(300,)](x, out, x.stride(0), 1000, 1024)
    assert_close(out.cpu(), x.cpu().softmax(1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2, torch.int8])
def test_a_tiled_product(dtype):
    @triton.jit
    def matmul(a, b, c, M, N, K):
        m = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
        n = tl.program_id(1) * 16 + tl.arange(0, 16)[None, :]
        k = tl.arange(0, 32)
        left, right = a + m * K + k[None, :], b + n * K + k[:, None]
        total = tl.zeros((32, 16), c.dtype.element_ty)
        for rest in range(K, 0, -32):
            x = tl.load(left, (m < M) & (k[None, :] < rest), other=0.0)
            total += tl.dot(x, tl.load(right, (n < N) & (k[:, None] < rest), other=0.0))
            left += 32
            right += 32
        tl.store(c + m * N + n, total, (m < M) & (n < N))

    a, b = ((4 * torch.randn(rows, 70)).to(dtype) for rows in (50, 37))
    c = torch.empty(
        50, 37, device="openreg", dtype=torch.float32 if a.is_floating_point() else torch.int32
    )
    matmul[(2, 3)](a.to("openreg"), b.to("openreg"), c, 50, 37, 70)
    assert_close(c.cpu().double(), a.double() @ b.double().T, rtol=0, atol=2e-4)


def test_batched_and_scaled_products():
    @triton.jit
    def batched(a, out):
        i = tl.arange(0, 512).reshape(2, 16, 16)
        tl.store(out + i, tl.dot(tl.load(a + i), tl.permute(tl.load(a + i), (0, 2, 1))))

    @triton.jit
    def scaled(a, scales, b, out):
        x, powers = tl.load(a + tile(16, 32)), tl.load(scales + tile(16, 2))
        product = tl.dot_scaled(x, powers, "e2m1", tl.load(b + tile(64, 16)), None, "bf16")
        tl.store(out + tile(16, 16), product)

    a, out = randn(2, 16, 16), zeros(2, 16, 16, dtype=torch.float32)
    batched[(1,)](a, out)
    assert_close(out, a @ a.mT)

    codes, scales = torch.randint(16, (16, 64)), torch.randint(125, 130, (16, 2))
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
    packed, b = codes[:, ::2] + 16 * codes[:, 1::2], randn(64, 16, dtype=torch.bfloat16)
    scaled[(1,)](packed.byte().to("openreg"), scales.byte().to("openreg"), b, out)
    assert_close(
        out[0].cpu(), (values * 2.0 ** (scales - 127).repeat_interleave(32, 1)) @ b.float().cpu()
    )


@triton.jit
def larger_in_size(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    return b


@triton.jit
def compose(a, b, c, d):
    return a * c, b * c + d


@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_and_scans_with_functions_of_ones_own(axis):
    @triton.jit
    def kernel(x, sizes, places, scans, AXIS: tl.constexpr):
        i, values = tl.arange(0, 16), tl.load(x + tile(16, 16))
        tl.store(sizes + i, tl.reduce(values, AXIS, larger_in_size))
        tl.store(places + i, tl.argmin(values, AXIS))
        _, states = tl.associative_scan((values * 0 + 0.5, values), AXIS, compose)
        tl.store(scans + tile(16, 16), states)
        tl.store(scans + 256 + tile(16, 16), tl.cumsum(values, AXIS, reverse=True))

    x, sizes, places, scans = randn(16, 16), randn(16), zeros(16), randn(2, 16, 16)
    kernel[(1,)](x, sizes, places, scans, axis)
    assert_close(sizes, x.gather(axis, x.abs().argmax(axis, keepdim=True)).flatten())
    assert_close(places.long(), x.argmin(axis))
    states = x.movedim(axis, 0).clone()
    for step in range(1, 16):
        states[step] += states[step - 1] / 2
    assert_close(scans[0], states.movedim(0, axis))
    assert_close(scans[1], x.flip(axis).cumsum(axis).flip(axis))


def test_rearranging_a_block():
    @triton.jit
    def kernel(x, out):
        i = tile(4, 8)
        values = tl.load(x + i)
        even, odd = tl.split(values.reshape(4, 4, 2))
        tl.store(out + i, tl.join(odd, even).reshape(4, 8))
        tl.store(out + 32 + i, tl.sort(values, 1))
        tl.store(out + 64 + i, tl.gather(values, values % 4, 0))
        tl.store(out + 96 + tl.arange(0, 32), tl.histogram(values.reshape(32), 32))

    x, out = torch.randint(40, (4, 8)).int(), zeros(4, 4, 8)
    kernel[(1,)](x.to("openreg"), out)
    counts = x.flatten().bincount(minlength=40)[:32].view(4, 8).int()
    expected = [
        x.view(4, 4, 2).flip(2).view(4, 8),
        x.sort().values,
        x.gather(0, x.long() % 4),
        counts,
    ]
    assert_close(out.cpu(), torch.stack(expected))


def test_control_flow():
    @triton.jit(noinline=True)
    def steps_to_one(n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps

    @triton.jit
    def kernel(out, count):
        n = tl.program_id(0) + tl.program_id(2) * tl.num_programs(0)
        if n >= count:
            return
        a, b = 0, 1
        for _ in range(n):
            for _ in range(3):
                a, b = b, a
            b += a
        tl.store(out + 2 * n, a)
        tl.store(out + 2 * n + 1, steps_to_one(n + 1))

    out = zeros(8, 2)
    kernel[(4, 1, 2)](out, 7)
    assert out.T.tolist() == [[0, 1, 1, 2, 3, 5, 8, 0], [0, 1, 7, 2, 5, 8, 16, 0]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64])
def test_atomic_sums_with_repeated_addresses(dtype):
    @triton.jit
    def scatter(x, places, out):
        i = tl.program_id(0) * 16 + tl.arange(0, 16)
        tl.atomic_add(out + tl.load(places + i), tl.load(x + i), i < 60)

    x, places, out = (
        torch.randint(9, (64,)).to(dtype),
        torch.randint(5, (64,)),
        zeros(5, dtype=dtype),
    )
    scatter[(4,)](x.to("openreg"), places.to("openreg"), out)
    assert_close(out.cpu(), torch.zeros(5, dtype=dtype).index_add(0, places[:60], x[:60]))


def test_other_atomics_give_the_old_value():
    @triton.jit
    def kernel(x, largest, cells, olds):
        n = tl.program_id(0)
        tl.atomic_max(largest, tl.load(x + n))
        tl.atomic_or(cells, 1 << n)
        tl.store(olds + n, tl.atomic_xchg(cells + 1, n + 1))

    x, largest, cells, olds = -randn(4).abs(), zeros(1, dtype=torch.float32) - 9, zeros(2), zeros(4)
    kernel[(4,)](x, largest, cells, olds)
    assert (largest.item(), cells.tolist(), olds.tolist()) == (
        x.max().item(),
        [15, 4],
        [0, 1, 2, 3],
    )


def test_programs_may_wait_for_later_ones():
    @triton.jit
    def rotate(values, out, arrived):
        n, count = tl.program_id(0), tl.num_programs(0)
        tl.store(values + n, n * n)
        tl.atomic_add(arrived, 1)
        while tl.load(arrived, volatile=True) < count:
            pass
        tl.store(out + n, tl.load(values + (n + 1) % count))

    out = zeros(5)
    rotate[(5,)](zeros(5), out, zeros(1))
    assert out.tolist() == [1, 4, 9, 16, 0]


def test_tensor_descriptors_from_the_host_and_the_device():
    @triton.jit
    def double(source, out, rows):
        target = tl.make_tensor_descriptor(out, [rows, 24], [24, 1], [8, 16])
        at = [tl.program_id(0) * 8, tl.program_id(1) * 16]
        target.store(at, 2 * source.load(at))

    x = randn(13, 24)
    out = torch.empty_like(x)
    double[(2, 2)](TensorDescriptor.from_tensor(x, [8, 16]), out, 13)
    assert_close(out, 2 * x)


@pytest.mark.skipif(triton.__version__ >= "3.8", reason="Triton has removed block pointers")
def test_block_pointers():
    @triton.jit
    def row_sums(x, out):
        block = tl.make_block_ptr(x, (8, 20), (20, 1), (0, 0), (8, 16), (1, 0))
        total = tl.zeros((8,), tl.float32)
        for _ in range(2):
            total += tl.sum(tl.load(block, boundary_check=(1,), padding_option="zero"), 1)
            block = tl.advance(block, (0, 16))
        tl.store(out + tl.arange(0, 8), total)

    x, out = randn(8, 20), randn(8)
    row_sums[(1,)](x, out)
    assert_close(out, x.sum(1))


def test_pointers_from_a_table_tuples_and_scalars_of_each_kind():
    @triton.jit
    def kernel(table, pair, flag, large, unused):
        source, target = tl.load(table), tl.load(table + 1)
        i = tl.arange(0, 4)
        values = tl.load(source.to(tl.pointer_type(tl.float32)) + i) * pair[1] + tl.load(
            pair[0] + i
        )
        if flag:
            tl.store(target.to(tl.pointer_type(tl.float32)) + i, values + (large >> 40))

    x, y, out = randn(4), randn(4), torch.empty(4, device="openreg")
    table = torch.tensor([x.data_ptr(), out.data_ptr()], device="openreg")
    kernel[(1,)](table, (y, 0.25), True, -(2**42), None)
    assert_close(out, x / 4 + y - 4)


def test_random_numbers_are_philoxs():
    @triton.jit
    def kernel(words, uniform):
        tl.store(words, tl.randint(0, tl.program_id(0)).to(tl.int64))
        tl.store(uniform + tl.arange(0, 4096), tl.rand(7, tl.arange(0, 4096)))

    words, uniform = zeros(1, dtype=torch.int64), randn(4096)
    kernel[(1,)](words, uniform)
    assert words.item() % 2**32 == 0x6627E8D5  # Random123's answer for a key and counter of zero.
    assert uniform.min() >= 0 and uniform.max() < 1
    assert uniform.mean().item() == pytest.approx(0.5, abs=0.02)


def test_printing(capfd):
    @triton.jit
    def kernel(x):
        tl.device_print("100%s", tl.load(x + tl.arange(0, 2)))
        tl.device_print("id", tl.program_id(0) - 1, hex=True)

    kernel[(1,)](torch.tensor([1.5, -2], device="openreg"))
    assert capfd.readouterr().out.splitlines() == [
        "pid (0, 0, 0) idx (0) 100%s: 1.500000",
        "pid (0, 0, 0) idx (1) 100%s: -2.000000",
        "pid (0, 0, 0) idx () id: 0xffffffff",
    ]
