import itertools

import pytest
import torch
import torch.nn.functional as F

floats = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def layouts(tensor):
    return [tensor, tensor.permute(2, 0, 1), tensor[:, 1:, ::2], tensor[:, :1].expand_as(tensor)]


@floats
@pytest.mark.parametrize("shape", [(3, 5, 7), (2, 37, 75), (5, 301, 77), (1, 20_011, 6)], ids=str)
@pytest.mark.usefixtures("threads")
def test_sum(dtype, shape, same_as_cpu):
    choices = [None, 0, 1, -1, (0, 1), (0, 2), (1, 2)]
    for tensor in layouts(torch.randn(shape, dtype=dtype)):
        same_as_cpu(lambda t: [t.sum(dim, keepdim=dim == 1) for dim in choices], tensor)


@pytest.mark.usefixtures("threads")
def test_sum_of_a_row_that_needs_every_level(same_as_cpu):
    same_as_cpu(lambda t: (t.sum(), t[::3].sum()), torch.randn(7_000_003))


def test_sum_edge_cases(sample, same_as_cpu):
    same_as_cpu(lambda t: (t.sum(), t.sum(0), t.sum(1)), torch.empty(0, 3))
    same_as_cpu(lambda t: (t.sum(), t.sum(0)), torch.tensor(-0.0))
    same_as_cpu(lambda t: (t.sum(0), t.sum(1)), sample(torch.float32, 3, 40))
    same_as_cpu(lambda t: t.sum(1, dtype=torch.float64), torch.randn(3, 40))
    same_as_cpu(lambda t, out: torch.sum(t, 1, out=out[::2]), torch.randn(3, 40), torch.ones(6))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.bfloat16, torch.float32], ids=str)
def test_max_gives_values_and_indices(dtype, sample, same_as_cpu):
    tensors = layouts(sample(dtype, 4, 5, 6))
    for tensor, dim, keepdim in itertools.product(tensors, (0, 1, -1), (False, True)):
        same_as_cpu(lambda *args: tuple(torch.max(*args)), tensor, dim, keepdim)
    same_as_cpu(lambda t: tuple(t.max(1)), sample(dtype, 300, 200))
    same_as_cpu(lambda t: tuple(t.max(0)), sample(dtype))
    same_as_cpu(lambda t: tuple(t.max(1)), sample(dtype, 0, 3))


@floats
@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.usefixtures("threads")
def test_softmax(dtype, dim, sample, same_as_cpu):
    for shape in [(2, 3, 3), (5, 37, 75)]:
        for tensor in layouts(torch.randn(shape, dtype=dtype) * 20):
            same_as_cpu(torch.softmax, tensor, dim)
    same_as_cpu(torch.softmax, sample(dtype, 3, 4, 37), dim)
    same_as_cpu(torch.softmax, torch.randn(3, 37, 1, dtype=dtype), dim)
    same_as_cpu(torch.softmax, torch.empty(2, 0, dtype=dtype), dim)


def test_softmax_of_a_scalar(same_as_cpu):
    same_as_cpu(torch.softmax, torch.tensor(3.0), 0)


def test_softmax_into_a_strided_output():
    tensor = torch.randn(4, 5)
    out = torch.empty(5, 4, device="openreg").t()
    torch._softmax(tensor.to("openreg"), 1, False, out=out)
    assert torch.equal(out.cpu(), tensor.softmax(1))


@floats
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_mse_loss_and_its_gradients(dtype, reduction, same_as_cpu):
    def run(a, b):
        loss = F.mse_loss(a, b, reduction=reduction)
        return loss, torch.autograd.grad(loss, (a, b), torch.full_like(loss, 0.7))

    for rows, columns in [(0, 3), (7, 71), (301, 211)]:
        a, b = torch.randn(rows, columns, dtype=dtype), torch.randn(columns, rows, dtype=dtype).t()
        same_as_cpu(run, a.requires_grad_(), b.requires_grad_())


def test_mse_loss_promotes(same_as_cpu):
    same_as_cpu(F.mse_loss, torch.randn(71), torch.randn(71, dtype=torch.float64))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda d: torch.ones(2, device=d).sum(1),
        lambda d: torch.ones(2, 2, device=d).sum((0, 0)),
        lambda d: torch.ones(2, 0, device=d).max(1),
        lambda d: torch.max(t := torch.ones(2, 2, device=d), 0, out=(t.sum(0), t.sum(0))),
        lambda d: torch.ones(2, device=d).softmax(1),
        lambda d: torch.ones(2, dtype=torch.int64, device=d).softmax(0),
    ],
)
def test_errors(mistake, same_error_as_cpu):
    same_error_as_cpu(mistake)
