import itertools

import pytest
import torch

import openreg
from openreg._testing import record_launches

FLOATING = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGER = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
COMPLEX = [torch.complex64, torch.complex128]
ALL = [torch.bool, *INTEGER, *FLOATING, *COMPLEX]

# Each takes a 5 x 6 x 71 tensor. 71 leaves a tail after any number of whole vectors.
LAYOUTS = [
    lambda t: t,
    lambda t: t.permute(2, 0, 1).contiguous().permute(1, 2, 0),
    lambda t: t.repeat(1, 2, 2)[:, ::2, 1::2],
    lambda t: t.repeat(1, 1, 2)[..., 3:74],
    lambda t: t[0, 0],
    lambda t: t[:, :, :1],
    lambda t: t[0, 0, 0],
]


def add_scaled(a, b):
    dtype = torch.result_type(a, b)
    alpha = 0.3 - 2j if dtype.is_complex else -0.3 if dtype.is_floating_point else 3
    return torch.add(a, b, alpha=alpha)


binary = pytest.mark.parametrize("op", [torch.add, add_scaled, torch.mul])


@binary
@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_binary_broadcasts_any_strides(op, dtype, sample, same_as_cpu):
    a, b = sample(dtype, 5, 6, 71), sample(dtype, 5, 6, 71)
    for first, second in itertools.product(LAYOUTS, repeat=2):
        same_as_cpu(op, first(a), second(b))


@binary
def test_binary_promotes(op, sample, same_as_cpu):
    for first, second in itertools.permutations(ALL, 2):
        same_as_cpu(op, sample(first, 3, 71), sample(second, 71))


@binary
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32, torch.complex128], ids=str)
def test_binary_takes_complex_numbers(op, dtype, sample, same_as_cpu):
    same_as_cpu(lambda t: op(t, 0.1 + 3j), sample(dtype, 71))


@binary
@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_binary_takes_numbers_and_scalar_tensors(op, dtype, sample, same_as_cpu):
    tensor = sample(dtype, 71)
    for number in (True, 7, -1001, 0.1234567, 1e6, -0.0):
        scalar = torch.tensor(number)
        same_as_cpu(lambda t, n=number, s=scalar: (op(t, n), op(t, s), op(s, t)), tensor)
        same_as_cpu(lambda t, s: (op(t, s), op(s, t)), tensor, scalar)


@binary
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.complex64], ids=str)
@pytest.mark.usefixtures("threads")
def test_binary_is_split_among_threads(op, dtype, sample, same_as_cpu):
    a, b = sample(dtype, 7, 131, 113), sample(dtype, 7, 1, 113)
    same_as_cpu(lambda a, b: (op(a, a), op(a, b)), a, b)


@pytest.mark.parametrize("op", [torch.add, torch.mul])
def test_binary_resolves_lazy_bits(op, sample, same_as_cpu):
    a, b = sample(torch.complex64, 71), sample(torch.complex64, 71)
    same_as_cpu(op, a.conj(), b._neg_view())


@pytest.mark.parametrize(
    ("op", "dtypes"),
    [
        (torch.abs, INTEGER + FLOATING + COMPLEX),
        (torch.neg, INTEGER + FLOATING + COMPLEX),
        (torch.reciprocal, [torch.bool, *INTEGER, *FLOATING]),
        (torch.relu, FLOATING),
    ],
)
def test_unary(op, dtypes, sample, same_as_cpu):
    for dtype, layout in itertools.product(dtypes, LAYOUTS):
        same_as_cpu(op, layout(sample(dtype, 5, 6, 71)))
    same_as_cpu(op, sample(torch.float32, 100_003))
    same_as_cpu(op, torch.empty(0, 3))


@pytest.mark.parametrize("op", [torch.abs_, torch.neg_, torch.reciprocal_, torch.relu_])
def test_unary_in_place(op, sample, same_as_cpu):
    same_as_cpu(lambda t: (op(t[:, ::2]), t), sample(torch.float32, 5, 71))
    same_as_cpu(op, sample(torch.float32, 71)._neg_view())


@pytest.mark.parametrize("dtype", FLOATING, ids=str)
def test_threshold_backward(dtype, sample, same_as_cpu):
    grad, x = sample(dtype, 5, 6, 71), sample(dtype, 5, 6, 71)
    x[0] = 0.3  # Which rounds to one side of the threshold or the other.
    for layout, threshold in itertools.product(LAYOUTS, (0, 0.3)):
        same_as_cpu(torch.ops.aten.threshold_backward, layout(grad), x, threshold)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_fill_writes_only_its_view(dtype, sample, same_as_cpu):
    views = [lambda t: t, lambda t: t[1:, ::3], lambda t: t[0, 0], lambda t: t[0].expand(4, 71)]
    for view in views:
        same_as_cpu(lambda t, view=view: (view(t).fill_(2.6), t), sample(dtype, 5, 71))
        same_as_cpu(lambda t, view=view: (view(t).zero_(), t), sample(dtype, 5, 71))


def test_fill_lets_a_lone_half_overflow(same_as_cpu):
    same_as_cpu(lambda t: t.fill_(1e6), torch.zeros(1, dtype=torch.float16))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize(
    "dtype",
    [
        torch.complex32,
        torch.float8_e4m3fn,
        torch.float8_e4m3fnuz,
        torch.float8_e5m2,
        torch.float8_e5m2fnuz,
    ],
    ids=str,
)
def test_abs_takes_storage_dtypes(dtype, sample, same_as_cpu):
    if dtype.is_complex:
        tensor = sample(torch.complex64, 16, 16).to(dtype)
    else:
        tensor = torch.arange(256, dtype=torch.uint8).view(16, 16).view(dtype)
    same_as_cpu(lambda t: (t.abs(), t[:, ::3].abs()), tensor)


@pytest.mark.needs("examples", "composed")
def test_abs_reaches_the_dispatch_stub():
    """`abs.out` only calls PyTorch's function, so nothing but the stub can launch this kernel."""
    tensor = torch.tensor([-1.0, 2.0], device="openreg")
    with record_launches() as launches:
        result = tensor.abs()
    assert [(launch.op, launch.kind) for launch in launches] == [("aten::abs", "kernel")]
    assert result.tolist() == [1.0, 2.0]
    assert (tensor > 0).abs().tolist() == [False, True]  # As on CUDA.


@pytest.mark.needs("examples")
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32, torch.complex64], ids=str)
def test_custom_abs(dtype, sample):
    tensor = sample(dtype, 5, 71).t()
    result = torch.ops.openreg.custom_abs(tensor.to("openreg:1"))
    assert result.device == torch.device("openreg:1")
    torch.testing.assert_close(result.cpu(), tensor.abs(), rtol=0, atol=0, equal_nan=True)

    meta = torch.ops.openreg.custom_abs(tensor.to("meta"))
    assert (meta.shape, meta.stride(), meta.dtype) == (result.shape, result.stride(), result.dtype)


def test_gradients(same_as_cpu):
    def gradients(a, b):
        loss = (torch.add(a, b, alpha=0.3).relu() * -a.reciprocal()).sum()
        return torch.autograd.grad(loss, (a, b))

    torch.manual_seed(0)
    same_as_cpu(gradients, torch.randn(5, 71).requires_grad_(), torch.randn(71).requires_grad_())


def test_an_unlisted_dtype_falls_back():
    tensor = torch.tensor([-2, 3], device="openreg")
    before = openreg.fallback_counts().get("aten::relu", 0)
    assert tensor.relu().tolist() == [0, 3]
    assert openreg.fallback_counts()["aten::relu"] == before + 1


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_a_call_that_promotes_to_an_unlisted_dtype_falls_back():
    result = torch.ones(2, dtype=torch.float16, device="openreg") * 2j
    assert result.dtype == torch.complex32
    assert result.cpu().tolist() == [2j, 2j]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda d: torch.ones(2, device=d) + torch.ones(3, device=d),
        lambda d: torch.ones(2, device=d).add_(torch.ones(2, 2, device=d)),
        lambda d: torch.ones(2, dtype=torch.int32, device=d).mul_(0.5),
        lambda d: torch.ones(2, dtype=torch.int32, device=d).add(1, alpha=0.5),
        lambda d: torch.ones(2, dtype=torch.int8, device=d).add(1, alpha=300),
        lambda d: torch.ones(1, device=d).expand(2).add_(1),
        lambda d: (t := torch.ones(3, device=d))[1:].mul_(t[:-1]),
        lambda d: torch.ones(2, dtype=torch.bool, device=d).neg(),
        lambda d: torch.ones(2, dtype=torch.bool, device=d).relu(),
        lambda d: torch.ones(2, dtype=torch.int32, device=d).reciprocal_(),
        lambda d: torch.ones(2, dtype=torch.complex64, device=d).abs_(),
        lambda d: torch.ones(2, dtype=torch.float16, device=d).fill_(1e6),
        lambda d: torch.ones(2, device=d).fill_(1j),
    ],
)
def test_errors(mistake, same_error_as_cpu):
    same_error_as_cpu(mistake)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(), (1, 1), (15,), (3, 1, 37), (32767,), (32768,)], ids=str)
def test_small_tensors_of_one_shape_give_the_cpus_bits(dtype, shape, same_as_cpu):
    a, b = (torch.randn(2, *shape) * 300).to(dtype)
    same_as_cpu(lambda a, b: (a + b, a * b, a.add(b, alpha=1), a.add(b, alpha=3)), a, b)
