"""Each of the sanitizer's findings in a kernel, beside its nearest valid program."""

import contextlib
import inspect
import re

import pytest
import torch
import triton
import triton.language as tl

import openreg


@pytest.fixture(autouse=True)
def under_the_sanitizer():
    with openreg.sanitize():
        yield


@contextlib.contextmanager
def finds(kind, *texts):
    with pytest.raises(openreg.HazardError) as caught:
        yield
    assert caught.value.kind == kind
    for text in texts:
        assert text in str(caught.value)


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return f"{__file__}:{first + next(i for i, line in enumerate(lines) if text in line)}"


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="openreg")


def empty(*shape):
    return torch.empty(shape, device="openreg")


@triton.jit
def double(x, out, loads, stores, shift=0):
    i = tl.program_id(0) * 8 + tl.arange(0, 8)
    values = tl.load(x + i + shift, i < loads, other=0)
    tl.store(out + i, 2 * values, i < stores)


def test_an_access_past_the_storage_though_inside_the_allocators_padding():
    double[(2,)](ones(13), empty(13), 13, 13)
    with finds(
        "out-of-bounds", "program (1, 0, 0) stores to `out` at offset 13", line_of(double, "store(")
    ):
        double[(2,)](ones(13), empty(13), 13, 14)
    with finds(
        "out-of-bounds", "loads `x` at offset -2", line_of(double, "load("), f"launch:  {__file__}"
    ):
        double[(1,)](ones(13), empty(13), 8, 8, -2)
    with finds("out-of-bounds", "`x`, which is empty"):
        double[(1,)](ones(0), empty(8), 2, 8)


def test_a_pointer_may_leave_its_view_but_not_for_another_arguments_storage():
    whole, other = ones(16), ones(16)
    double[(1,)](whole[8:], empty(8), 8, 8, -8)
    with finds("out-of-bounds", "loads `x`"):
        double[(1,)](whole, other, 8, 8, (other.data_ptr() - whole.data_ptr()) // 4)


def test_the_gaps_of_a_strided_argument():
    x = ones(4, 8)
    double[(1,)](x[:, :6], empty(8), 6, 8, 8)
    double[(4,)](x.T, empty(32), 32, 32)
    double[(1,)](x[:1].expand(5, 8), empty(8), 8, 8)
    with finds("out-of-bounds", "between the elements of `x`", "strides [8, 1]", "at offset 14"):
        double[(1,)](x[:, :6], empty(8), 7, 8, 8)
    with finds("out-of-bounds", "stores to `out` at offset 1"):
        double[(1,)](x, ones(16)[::2], 8, 8)


@triton.jit
def accumulate(total, locks, lock_count, HOW: tl.constexpr):
    n = tl.program_id(0)
    if HOW == "atomic":
        tl.atomic_add(total, 1)
    elif HOW == "reset":
        if n == 0:
            tl.store(total, 0)
        tl.atomic_add(total, 1)
    elif HOW == "locked":
        while tl.atomic_cas(locks + n % lock_count, 0, 1) == 1:
            pass
        tl.store(total, tl.load(total) + 1)
        tl.atomic_xchg(locks + n % lock_count, 0)
    else:
        tl.atomic_add(locks, 0)
        tl.store(total, tl.load(total) + 1)  # Plain.


def test_programs_race_unless_atomics_or_one_lock_order_them():
    total, locks = ones(1), ones(2, dtype=torch.int32) - 1
    for how in ("atomic", "locked"):
        accumulate[(5,)](total, locks, 1, how)
    assert total.item() == 11
    texts = ("program (0, 0, 0) stored", "program (1, 0, 0) loads `total` at offset 0")
    with finds("program-race", *texts, line_of(accumulate, "Plain")):
        accumulate[(2,)](total, locks, 1, "plain")
    with finds("program-race"):
        accumulate[(2,)](total, locks, 1, "reset")
    with finds("program-race", *texts):
        accumulate[(2,)](total, locks, 2, "locked")


def test_two_programs_may_write_equal_values():
    @triton.jit
    def fill(out, step):
        tl.store(out + tl.arange(0, 4), 7 + step * tl.program_id(1))

    fill[(1, 3)](empty(4), 0)
    with finds("program-race", "program (0, 1, 0) stores to `out`"):
        fill[(1, 3)](empty(4), 2)


def test_a_race_through_two_arguments_that_share_memory():
    x = ones(20)
    double[(2,)](x, x, 16, 16)
    with finds("program-race", "stores to `out` at offset 8"):
        double[(2,)](x, x, 16, 16, 2)


def test_the_last_program_to_arrive_may_read_what_all_wrote():
    @triton.jit
    def total(parts, count, out):
        tl.store(parts + tl.program_id(0), tl.program_id(0))
        if tl.atomic_add(count, 1) == 7:
            tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 8))))
            tl.store(count, 0)

    out = empty(1)
    total[(8,)](empty(8), ones(1, dtype=torch.int32) - 1, out)
    assert out.item() == 28


@triton.jit
def use(x, out, valid, HOW: tl.constexpr):
    i = tl.arange(0, 16)
    values = tl.load(x + i)
    if HOW == "copy":
        tl.store(out + i, values.to(tl.float16))
    elif HOW == "sum":
        tl.store(out + i, tl.sum(tl.where(i < valid, values * 2, 0)))
    elif HOW == "dot":
        rows = values[:, None] + tl.zeros((16, 16), tl.float32)
        tl.store(out + i, tl.sum(tl.dot(rows, tl.full((16, 16), 1, tl.float32)), 1), i < valid)
    elif HOW == "address":
        tl.store(out + values.to(tl.int32) % 2 * 0 + i + (values == 3.25), 1, i < valid)
    elif tl.max(tl.where(i < valid, values, 0)) > 0:
        tl.store(out + i, 1)


def half_written():
    x = empty(16)
    x[:10] = 1
    return x


@pytest.mark.parametrize("how", ["sum", "dot", "address", "branch"])
def test_an_unwritten_input_is_a_finding_only_if_it_reaches_a_result(how):
    use[(1,)](half_written(), empty(16), 10, how)
    with finds("uninitialized-read", "loads `x` at offset 10", line_of(use, "load(")):
        use[(1,)](half_written(), empty(16), 11, how)


def test_a_copy_passes_unwritten_elements_on():
    out = ones(16)
    use[(1,)](half_written(), out, 0, "copy")
    assert out[:10].sum().item() == 10
    with finds("uninitialized-read"):
        out.sum()


def test_an_output_that_was_left_unwritten():
    out = empty(16)
    double[(1,)](ones(16), out, 16, 16)
    assert out[:8].sum().item() == 16
    with finds("uninitialized-read", "left `out` at offset 8 unwritten", line_of(double, "store(")):
        out.sum()


def test_an_atomic_sum_needs_a_written_start():
    with finds("uninitialized-read", "atomically updates `total`"):
        accumulate[(1,)](empty(1), ones(1), 1, "atomic")


@triton.jit
def far(x, out, stride, HOW: tl.constexpr):
    row = tl.program_id(0)
    offset = (row.to(tl.int64) if HOW == "wide" else row) * stride  # Here.
    if HOW == "cancels":
        offset -= row * (stride - 1)
    if HOW == "hash":
        offset &= 3
    tl.store(out + row, tl.load(x + offset, HOW != "masked" or row == 0))


def test_an_offset_that_wraps_on_its_way_into_a_pointer():
    stride = 2**30 + 2**20
    large = torch.empty(2 * stride + 1, dtype=torch.int8, device="openreg")
    far[(3,)](large, ones(3), stride, "wide")
    for how in ("cancels", "hash", "masked"):
        far[(3,)](ones(4), ones(3), stride, how)
    texts = (
        f"it wrapped at {line_of(far, 'Here')}",
        "program (2, 0, 0)",
        f"`x` at offset {2 * stride}",
    )
    with finds("offset-overflow", *texts, f"`x` at offset {2 * stride - 2**32}"):
        far[(3,)](large, ones(3), stride, "narrow")


def test_an_offset_that_wraps_back_into_bounds():
    @triton.jit
    def kernel(x, row, stride):
        tl.store(x + row * stride, 1)

    with finds("offset-overflow", "`x` at offset 0", f"`x` at offset {2**32}"):
        kernel[(1,)](ones(4), 2**16, 2**16)


def test_streams_race_only_for_the_elements_that_kernels_touch():
    x, out, side = ones(16), empty(16), torch.openreg.Stream()
    torch.openreg.synchronize()
    double[(1,)](x, out, 8, 8)
    with torch.openreg.stream(side):
        double[(1,)](out[8:].fill_(1), out[8:], 8, 8)
        double[(1,)](out, empty(8), 8, 8, 8)
        with finds("stream-race", "earlier: double wrote it", "now:     double reads it"):
            double[(1,)](out, empty(8), 8, 8, 4)


def test_every_configuration_is_checked_on_request(monkeypatch):
    def tuned():
        configs = [triton.Config({"stores": each}) for each in (8, 9)]
        return triton.autotune(configs, key=[])(double)

    tuned()[(2,)](ones(8), empty(8), 8)
    monkeypatch.setenv("OPENREG_AUTOTUNE", " All ")
    with finds("out-of-bounds"):
        tuned()[(2,)](ones(8), empty(8), 8)
    monkeypatch.setenv("OPENREG_AUTOTUNE", "1")
    with pytest.raises(RuntimeError, match=re.escape("OPENREG_AUTOTUNE must be first or all")):
        tuned()[(2,)](ones(8), empty(8), 8)


@triton.jit
def put(x, other, offset):
    tl.store(x + offset, 1)


@pytest.mark.parametrize("offset", [2**46 + 2, 2**47, -(2**46), 2**55 + 1])
def test_an_offset_beyond_all_addresses_does_not_wrap_into_a_tensor(offset):
    x = torch.zeros(4, dtype=torch.int32, device="openreg")
    with finds("out-of-bounds"):
        put[(1,)](x, x, offset)
    with openreg.sanitize(ignore="out-of-bounds"), pytest.raises(RuntimeError, match="illegal"):
        put[(1,)](x, x, offset)
        torch.openreg.synchronize()
    assert x.tolist() == [0] * 4


def test_a_kernel_may_index_an_axis_whose_stride_is_zero():
    x = torch.zeros(4, 8, dtype=torch.int32, device="openreg")
    put[(1,)](x.as_strided((4, 2), (8, 0)), x, 11)
    assert x[1, 3] == 1
    with finds("out-of-bounds"):
        put[(1,)](x[:, :2], x, 11)


def test_a_launch_goes_on_past_findings_that_are_collected_or_ignored():
    @triton.jit
    def sloppy(x, total):
        lanes = tl.program_id(0) * 4 + tl.arange(0, 4)
        tl.store(x + lanes, 1)
        tl.store(total, tl.load(total) + 1)

    x, total = (torch.zeros(count, device="openreg") for count in (6, 1))
    with pytest.raises(openreg.HazardError), openreg.sanitize(collect=True) as summary:
        sloppy[(3,)](x, total)
    assert [each.kind for each in summary.findings] == ["out-of-bounds", "program-race"]
    with openreg.sanitize(ignore=["out-of-bounds:sloppy", "*:test_findings.py"]) as summary:
        sloppy[(3,)](x, total)
    assert summary.ignored == {"out-of-bounds:sloppy": 1, "*:test_findings.py": 2}
    assert (x.tolist(), total.item()) == ([1] * 6, 6)
