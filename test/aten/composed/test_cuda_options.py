"""Arguments that CUDA's kernels take and the CPU's refuse."""

import pytest
import torch
from torch.testing import assert_close

D = "openreg"


@pytest.mark.parametrize("shape", [(5, 5), (2, 7, 4), (3, 6), (0, 3, 3)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_lu_without_pivots(shape, dtype):
    """The CPU does not pivot either if each column's largest element is on the diagonal."""
    torch.manual_seed(0)
    matrix = torch.randn(shape, dtype=dtype) + 20 * torch.eye(*shape[-2:])

    def run(device, pivot):
        leaf = matrix.to(device, copy=True).requires_grad_()
        _, lower, upper = torch.linalg.lu(leaf, pivot=pivot)
        (gradient,) = torch.autograd.grad(lower.abs().sum() + upper.abs().sum(), leaf)
        factored = torch.linalg.lu_factor(leaf, pivot=pivot)
        return [each.cpu() for each in (lower, upper, gradient, *factored)]

    assert_close(run(D, pivot=False), run("cpu", pivot=True))


def test_lu_without_pivots_keeps_the_order_of_rows_and_reports_a_zero():
    _, lower, upper = torch.linalg.lu(torch.tensor([[1.0, 2], [3, 4]], device=D), pivot=False)
    assert (lower.tolist(), upper.tolist()) == ([[1, 0], [3, 1]], [[1, 2], [0, -2]])
    singular = torch.ones(2, 2, device=D)
    assert torch.linalg.lu_factor_ex(singular, pivot=False).info.item() == 2


@pytest.mark.parametrize("driver", ["gesvd", "gesvdj", "gesvda"])
def test_each_svd_driver(driver):
    matrix = torch.randn(5, 3)
    assert_close(torch.linalg.svdvals(matrix.to(D), driver=driver).cpu(), matrix.svd().S)


def test_an_unknown_svd_driver():
    with pytest.raises(RuntimeError, match="unknown svd driver gesdd"):
        torch.linalg.svd(torch.ones(2, 2, device=D), driver="gesdd")


@pytest.mark.filterwarnings("ignore:ComplexHalf support is experimental")
def test_a_transform_in_half_precision_and_arithmetic_on_its_result():
    torch.manual_seed(0)
    signal = torch.randn(2, 16).half()

    def run(*where):
        leaf = signal.to(*where).requires_grad_()
        spectrum = torch.fft.rfft(leaf)
        result = torch.fft.irfft((spectrum / 8).exp() * spectrum.sum(0))
        return spectrum.dtype, [
            each.cpu().double() for each in (result, *torch.autograd.grad(result.sum(), leaf))
        ]

    dtype, actual = run(D)
    assert dtype == torch.complex32
    assert_close(actual, run(torch.double)[1], atol=2e-2, rtol=1e-2)
    with pytest.raises(RuntimeError, match="powers of two"):
        torch.fft.rfft(signal[:, :12].to(D))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_beta_samples_in_half_precision(dtype):
    torch.manual_seed(0)
    samples = torch.distributions.Beta(torch.full((4000,), 3.0).to(D, dtype), 1.0).sample()
    assert samples.dtype == dtype
    assert samples.float().mean().item() == pytest.approx(0.75, abs=0.02)


def test_fused_adam_with_bfloat16_state():
    torch.manual_seed(0)
    start, gradient = torch.randn(2, 8)

    def step(device, state_dtype):
        weight = start.to(device, copy=True)
        moments = [weight.new_full((8,), 0.5, dtype=state_dtype) for _ in range(2)]
        torch._fused_adamw_(
            [weight],
            [gradient.to(device)],
            moments[:1],
            moments[1:],
            [],
            [weight.new_ones(())],
            lr=0.1,
            beta1=0.9,
            beta2=0.99,
            weight_decay=0.1,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        return [each.cpu() for each in (weight, *(each.bfloat16() for each in moments))]

    assert_close(step(D, torch.bfloat16), step("cpu", torch.float32))


@pytest.mark.parametrize("reduce", [torch.max, torch.min, torch.median, torch.nanmedian])
@pytest.mark.parametrize("values", [[3, 1, 3, 2, 2, 1], [1, torch.nan, 2, torch.nan]], ids=str)
def test_the_gradient_of_an_extreme_is_shared_among_ties(reduce, values):
    def run(device):
        leaf = torch.tensor(values, dtype=torch.double, device=device, requires_grad=True)
        (first,) = torch.autograd.grad(reduce(leaf).exp(), leaf, create_graph=True)
        return [each.cpu() for each in (first, *torch.autograd.grad(first.sum(), leaf))]

    assert_close(run(D), run("cpu"), equal_nan=True)


@pytest.mark.parametrize("function", [torch.softmax, torch.log_softmax])
def test_softmax_from_float16_to_float32_makes_no_copy(function):
    scores = torch.randn(64, 256).half()

    def run(device):
        leaf = scores.to(device, copy=True).requires_grad_()
        result = function(leaf, -1, dtype=torch.float32)
        return [each.cpu() for each in (result, *torch.autograd.grad(result.square().sum(), leaf))]

    assert_close(run(D), run("cpu"))
    on_device = scores.to(D)
    torch.openreg.reset_peak_memory_stats()
    before = torch.openreg.memory_allocated()
    result = function(on_device, -1, dtype=torch.float32)
    assert torch.openreg.max_memory_allocated() - before == result.nbytes
