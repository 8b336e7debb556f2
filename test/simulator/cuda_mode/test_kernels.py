"""Kernels that CUDA lacks, has beyond the CPU's, or runs in no fixed order."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("cuda_mode")


@pytest.mark.parametrize("name", ["fft", "fftn", "rfft", "rfft2", "ihfft", "ifftn"])
def test_half_precision_transforms_need_powers_of_two(name):
    transform = getattr(torch.fft, name)
    signal = torch.randn(16, 16).half()
    result = transform(signal.cuda())
    assert result.dtype == torch.complex32
    assert_close(result.cpu().cfloat(), transform(signal.float()), atol=1e-3, rtol=1e-3)
    with pytest.raises(RuntimeError, match=r"powers of two.*24\]"):
        transform(torch.ones(16, 24, device="cuda").half())


def test_a_half_transform_may_pad_invert_and_differentiate():
    signal = torch.randn(3, 24, device="cuda").half().requires_grad_()
    back = torch.fft.irfft(torch.fft.rfft(signal, n=32))[:, :24]
    assert_close(back, signal, atol=1e-2, rtol=0)
    back.sum().backward()
    assert_close(signal.grad, torch.ones_like(signal), atol=1e-2, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_dynamic_quantization_is_the_cpus_alone():
    layer = torch.ao.nn.quantized.dynamic.Linear(4, 4)
    assert layer(torch.ones(1, 4)).shape == (1, 4)
    with pytest.raises(NotImplementedError, match="quantized::linear_dynamic"):
        layer(torch.ones(1, 4, device="cuda"))


def test_an_operator_that_only_the_cpu_has_is_refused():
    with pytest.raises(NotImplementedError, match=r"aten::_spdiags.*'CUDA' backend"):
        torch.sparse.spdiags(torch.ones(1, 2).cuda(), torch.tensor([0]).cuda(), (2, 2))


def test_another_librarys_operator_runs_its_cpu_kernel():
    with torch.library._scoped_library("some_library", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        for key in ("CPU", "CUDA"):
            library.impl("twice", lambda x: x * 2, key)
        assert torch.ops.some_library.twice(torch.ones(1, device="cuda")).item() == 2


def backward(function, *shape):
    return lambda: function(torch.rand(shape, device="cuda", requires_grad=True)).sum().backward()


def resize(mode, *shape, **options):
    return backward(lambda x: F.interpolate(x, scale_factor=2, mode=mode, **options), *shape)


def integers(*shape):
    return torch.zeros(shape, dtype=torch.long, device="cuda")


def segment(reduction):
    return lambda x: F.nll_loss(x, integers(1, 2, 2), reduction=reduction)


def bag(mode):
    return lambda x: F.embedding_bag(integers(1, 2), x, mode=mode)


def scatter(reduce):
    return lambda x: x.scatter_reduce(0, integers(2), x, reduce)


# Each with its nearest deterministic programs.
NONDETERMINISTIC = {
    "linear": (
        resize("linear", 1, 1, 4),
        resize("bilinear", 1, 1, 4, 4),
        resize("bicubic", 1, 1, 4, 4),
        resize("trilinear", 1, 1, 4, 4, 4),
        resize("nearest", 1, 1, 4),
    ),
    "adaptive pooling": (
        backward(lambda x: F.adaptive_avg_pool2d(x, 2), 1, 1, 5, 5),
        backward(lambda x: F.adaptive_avg_pool2d(x, 1), 1, 1, 5, 5),
        backward(lambda x: F.max_pool2d(x, 2), 1, 1, 5, 5),
    ),
    "padding": (
        backward(lambda x: torch.ops.aten.reflection_pad1d(x, (1, 1)), 1, 1, 4),
        backward(lambda x: F.pad(x, (1, 1), "replicate"), 1, 1, 4),
    ),
    "grid_sample": (
        backward(lambda x: F.grid_sample(x, x.detach(), align_corners=True), 1, 2, 2, 2),
    ),
    "nll_loss2d": (backward(segment("mean"), 1, 3, 2, 2), backward(segment("none"), 1, 3, 2, 2)),
    "embedding_bag": (backward(bag("max"), 3, 2), backward(bag("sum"), 3, 2)),
    "scatter_reduce": (backward(scatter("prod"), 2), backward(scatter("sum"), 2)),
    "bincount": (
        lambda: integers(2).bincount(torch.ones(2, device="cuda")),
        lambda: integers(2).bincount(),
    ),
    "histc": (lambda: integers(2).float().histc(), lambda: integers(2).histc()),
}


@pytest.mark.parametrize("name", NONDETERMINISTIC)
def test_deterministic_mode_refuses_or_warns_of_cudas_operators(name, request):
    refused, *allowed = NONDETERMINISTIC[name]
    refused()
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)
    for each in allowed:
        each()
    with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
        refused()
    torch.use_deterministic_algorithms(True, warn_only=True)
    with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
        refused()


def test_cudnn_is_present():
    assert torch.backends.cudnn.is_available()
    assert torch.backends.cudnn.version() > 90000
    assert torch.backends.cudnn.is_acceptable(torch.ones(1, device="cuda"))
    assert not torch.backends.cudnn.is_acceptable(torch.ones(1))


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
def test_a_recurrent_layers_backward_needs_training_mode(kind):
    layer, x = kind(3, 4).eval(), torch.randn(5, 2, 3)
    expected = torch.autograd.grad(layer(x)[0].sum(), layer.weight_ih_l0)[0]
    layer.cuda()

    def gradient():
        return torch.autograd.grad(layer(x.cuda())[0].sum(), layer.weight_ih_l0)[0].cpu()

    with pytest.raises(RuntimeError, match="cudnn RNN backward can only be called in training"):
        gradient()
    with torch.backends.cudnn.flags(enabled=False):
        assert_close(gradient(), expected)
    layer.train()
    assert_close(gradient(), expected)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
def test_a_recurrent_layer_has_no_second_derivative_with_cudnn(kind):
    layer, x = kind(3, 4), torch.randn(5, 2, 3)

    def slope(x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(layer(x)[0].square().sum(), x, create_graph=True)[0]

    def curvature(x):
        return torch.autograd.grad(slope(x).square().sum(), layer.weight_ih_l0)[0].cpu()

    expected = slope(x), curvature(x)
    layer.cuda()
    assert_close(slope(x.cuda()).cpu(), expected[0])
    with pytest.raises(NotImplementedError, match="_cudnn_rnn_backward"):
        curvature(x.cuda())
    with torch.backends.cudnn.flags(enabled=False):
        assert_close(curvature(x.cuda()), expected[1])


@pytest.mark.needs("autocast")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN])
def test_a_recurrent_layer_takes_autocasts_dtype(kind, dtype):
    """torch 2.16's wrapper for cuDNN asks autocast for the dtype. Older ones took float16."""
    layer, x = kind(3, 4), torch.randn(5, 2, 3)
    expected = layer(x)[0]
    gradient = torch.autograd.grad(expected.sum(), layer.weight_hh_l0)[0]
    layer.cuda()
    with torch.autocast("cuda", dtype):
        results = torch.utils._pytree.tree_leaves(layer(x.cuda()))
    results[0].sum().backward()
    assert {each.dtype for each in results} == {dtype}
    assert_close(results[0].float().cpu(), expected, atol=0.02, rtol=0.02)
    assert_close(layer.weight_hh_l0.grad.cpu(), gradient, atol=0.1, rtol=0.05)


def test_properties_of_a_missing_device_are_an_assertion_error():
    for query in (torch.cuda.get_device_properties, torch.cuda.get_device_name):
        query(torch.cuda.device_count() - 1)
        with pytest.raises(AssertionError, match="Invalid device id"):
            query(torch.cuda.device_count())


def test_a_custom_operator_follows_its_autocast_rule_for_cuda():
    with torch.library._scoped_library("some_library", "DEF") as library:
        library.define("same(Tensor x) -> Tensor")
        library.impl("same", lambda x: x.clone(), "CPU")
        torch.library.register_autocast("some_library::same", "cuda", torch.half, lib=library)
        x = torch.ones(1, device="cuda")
        with torch.autocast("cuda"):
            assert torch.ops.some_library.same(x).dtype == torch.half
        assert torch.ops.some_library.same(x).dtype == torch.float
