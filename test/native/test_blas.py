import itertools

import pytest
import torch

FLOATING = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def matrices(rows, columns, dtype):
    wide = torch.randn(rows, 2 * columns + 1).to(dtype)
    dense = wide[:, :columns].contiguous()
    return [dense, dense.t().contiguous().t(), wide[:, 1::2], wide[:, 1 : columns + 1]]


@pytest.mark.parametrize("dtype", FLOATING, ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 33, 17), (19, 33, 1), (37, 65, 41), (3, 0, 4)])
def test_products(dtype, m, k, n, same_as_cpu):
    def products(bias, a, b):
        return a @ b, torch.addmm(bias, a, b), torch.addmm(bias, a, b, beta=beta, alpha=-2)

    # A large product of halves sums in an order of its own, so it gets sums that are exact.
    is_widened = dtype.itemsize == 2 and m * k * n > 8192
    beta = 2 if is_widened else 0.3
    for a, b in itertools.product(matrices(m, k, dtype), matrices(k, n, dtype)):
        operands = torch.randn(n).to(dtype), a, b
        if is_widened:
            for each in operands:
                torch.empty(0, dtype=dtype).set_(each.untyped_storage()).random_(-1, 2)
        same_as_cpu(products, *operands)


@pytest.mark.parametrize("tokens", [1, 2, 70])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 5), (5, 1), (2, 2), (257, 130)])
def test_a_linear_layer_has_the_cpus_bits(tokens, inputs, outputs, same_as_cpu):
    x, weight, bias = (
        torch.randn(tokens, inputs),
        torch.randn(outputs, inputs),
        torch.randn(outputs),
    )
    same_as_cpu(torch.nn.functional.linear, x, weight, bias)
    same_as_cpu(torch.nn.functional.linear, x, weight)


def test_addmm_in_place_and_with_zero_beta(same_as_cpu):
    a, b = torch.randn(5, 7), torch.randn(7, 6)
    same_as_cpu(lambda c, a, b: c.addmm_(a, b), torch.randn(6, 5).t(), a, b)
    same_as_cpu(lambda c, a, b: c.addmm(a, b, beta=0), torch.full((6,), torch.nan), a, b)
    same_as_cpu(torch.addmm, torch.randn(6), torch.empty(0, 7), b)


def test_gradients(same_as_cpu):
    def gradients(*leaves):
        return torch.autograd.grad(torch.addmm(*leaves, alpha=0.5).relu().sum(), leaves)

    leaves = [torch.randn(shape).requires_grad_() for shape in [(6,), (5, 7), (7, 6)]]
    same_as_cpu(gradients, *leaves)


def test_conjugate_matrices_fall_back_with_their_bit():
    a = torch.randn(4, 4, dtype=torch.complex64)
    on_device = a.to("openreg")
    assert torch.equal((on_device.mH @ on_device).cpu(), a.mH @ a)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda a: a @ a[:1],
        lambda a: torch.mm(a, a[0]),
        lambda a: a @ a.double(),
        lambda a: torch.mm(a, a, out=a.double()),
        lambda a: torch.mm(a, a, out=a.new_ones(1).expand(2, 2)),
        lambda a: torch.addmm(a.new_ones(3), a, a),
        lambda a: torch.addmm(a.double(), a, a),
        lambda a: torch.addmm(a, a, a, alpha=1j),
        lambda a: torch.addmm(a, a, a, beta=1e300),
        lambda a: torch.addmm((t := a.new_ones(3, 2))[1:], a, a, out=t[:2]),
        lambda a: a.new_ones(2).addmm_(a, a),
    ],
)
def test_errors(mistake, same_error_as_cpu):
    same_error_as_cpu(lambda device: mistake(torch.ones(2, 2, device=device)))
