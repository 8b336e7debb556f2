"""Products, convolutions, attention and recurrent layers of 16-bit floats, computed in float32."""

import contextlib
import copy
import functools
import random

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from openreg._testing import record_launches

DEVICE = "openreg"


@pytest.fixture(params=[torch.float16, torch.bfloat16], ids=str)
def dtype(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture(autouse=True)
def one_thread():
    """Blocks grow with the threads, and the shapes here are meant to need several."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def without_instructions():
    """Without oneDNN the CPU's kernels cannot use any that the host has."""
    return torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None)


def results_of(function, inputs, device, dtype):
    """The result, and then each input's gradient."""
    leaves = [each.to(device, dtype, copy=True).requires_grad_() for each in inputs]
    result = function(*leaves)
    weights = torch.randint(-4, 5, result.shape, generator=torch.Generator().manual_seed(1)) / 4
    gradients = torch.autograd.grad(result, leaves, weights.to(device, dtype))
    return [each.detach().cpu() for each in (result, *gradients)]


def error_of(actual, exact):
    return (actual.double() - exact).norm() / exact.norm()


def check_rounded_once(function, inputs, dtype, roundings=1):
    """No further from float64 than the exact result is, once rounded. No kernel can do better."""
    inputs = [each.to(dtype) for each in inputs]
    exact = results_of(function, inputs, "cpu", torch.float64)
    with without_instructions():
        actual = results_of(function, inputs, DEVICE, dtype)
    for ours, theirs in zip(actual, exact, strict=True):
        assert (ours.dtype, ours.shape) == (dtype, theirs.shape)
        assert error_of(ours, theirs) <= error_of(theirs.to(dtype), theirs) * 1.05 * roundings
    return actual, exact


def laid_out(matrix, layout):
    if layout == "by column":
        return matrix.mT.contiguous().mT
    return matrix.repeat_interleave(2, -1)[..., ::2] if layout == "with gaps" else matrix


SHAPES = [(1, 4200, 35), (3, 67, 4200), (131, 77, 1), (515, 530, 517), (200, 1, 90), (9, 33, 41)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("layout", ["by row", "by column", "with gaps"])
def test_a_matrix_product_is_rounded_once(dtype, shape, layout):
    m, k, n = shape

    def product(bias, a, b):
        return torch.addmm(bias, laid_out(a, layout), laid_out(b, layout), beta=0.5, alpha=2)

    check_rounded_once(product, [torch.randn(n), torch.randn(m, k), torch.randn(k, n)], dtype)


PRODUCTS = {
    "linear": (F.linear, [(2, 300), (70, 300), (70,)]),
    "bmm": (torch.bmm, [(70, 64, 65), (70, 65, 33)]),
    "baddbmm": (torch.baddbmm, [(3, 20, 30), (3, 20, 600), (3, 600, 30)]),
    "baddbmm_": (lambda c, a, b: c.clone().baddbmm_(a, b), [(3, 20, 30), (3, 20, 60), (3, 60, 30)]),
    "mv": (torch.mv, [(150, 130), (130,)]),
    "addmv": (torch.addmv, [(150,), (150, 130), (130,)]),
    "expanded": (lambda a, b: a.expand(40, 50) @ b, [(1, 50), (50, 30)]),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_other_products_are_rounded_once(dtype, name):
    function, shapes = PRODUCTS[name]
    roundings = 2 if name == "expanded" else 1  # Its gradient is a sum of rounded rows.
    check_rounded_once(function, [torch.randn(each) for each in shapes], dtype, roundings)


def test_addbmm_rounds_after_each_product_as_cuda_does(dtype):
    inputs = [torch.randn(20, 30), torch.randn(3, 20, 40), torch.randn(3, 40, 30)]
    check_rounded_once(torch.addbmm, inputs, dtype, roundings=2)


def test_random_products_match_float64(dtype):
    rng = random.Random(0)
    for _ in range(60):
        batch, m, k, n = (rng.choice([1, 2, 4, 5, 17, 64, 130]) for _ in range(4))
        a, b, c = (
            torch.randint(-2, 3, shape).double()
            for shape in ((batch, m, k), (batch, k, n), (batch, m, n))
        )
        layouts = rng.choices(["by row", "by column", "with gaps"], k=3)
        x, y, z = (
            laid_out(each.to(DEVICE, dtype), layout)
            for each, layout in zip((a, b, c), layouts, strict=True)
        )
        with without_instructions():
            assert (x @ y).cpu().equal((a @ b).to(dtype))
            assert z[0].addmm_(x[0], y[0], beta=2).cpu().equal((2 * c + a @ b)[0].to(dtype))
            assert torch.bmm(x, y, out=z).cpu().equal((a @ b).to(dtype))


@pytest.mark.parametrize("rows", [1, 40])
def test_a_bias_is_not_read_if_its_factor_is_zero(dtype, rows):
    a, b = torch.ones(rows, 100, device=DEVICE, dtype=dtype), torch.ones(100, 100).to(DEVICE, dtype)
    bias = torch.full((100,), torch.nan, device=DEVICE, dtype=dtype)
    with without_instructions():
        assert torch.addmm(bias, a, b, beta=0).eq(100).all()
        assert torch.baddbmm(bias, a[None], b[None], beta=0).eq(100).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: x @ w,
        lambda x, w: x[:1] @ w,
        lambda x, w: x[None] @ w[None],
        lambda x, w: F.conv1d(x.T[None], w.T[:, :, None]),
    ],
)
def test_float16_overflows_in_the_result_and_not_in_the_sum(function):
    x = torch.full((16, 1200), 300.0, device=DEVICE, dtype=torch.half)
    weight = torch.ones(1200, 16, device=DEVICE, dtype=torch.half)
    with without_instructions():
        assert function(x, weight).isposinf().all()
        weight[600:] = -1
        assert function(x, weight).eq(0).all()


@pytest.mark.needs("autocast")
def test_a_grad_scaler_sees_the_overflow_and_backs_off():
    layer = nn.Linear(128, 128).to(DEVICE)
    optimizer, scaler = torch.optim.SGD(layer.parameters()), torch.amp.GradScaler(DEVICE, 2.0**10)
    before = layer.weight.detach().clone()
    with torch.autocast(DEVICE, torch.half):
        loss = layer(torch.ones(128, 128, device=DEVICE)).float().sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 2.0**9
    assert layer.weight.equal(before)


CONVOLUTIONS = {
    "plain": (functools.partial(F.conv2d, padding=1), (7, 4, 160, 160), (3, 4, 3, 3), 3),
    "grouped": (functools.partial(F.conv2d, groups=2, stride=2), (3, 4, 29, 29), (6, 2, 3, 3), 6),
    "depthwise": (functools.partial(F.conv1d, groups=8), (3, 8, 30_000), (8, 1, 5), 8),
    "transposed": (
        functools.partial(F.conv_transpose2d, stride=2, groups=2),
        (5, 4, 170, 170),
        (4, 3, 2, 2),
        6,
    ),
    "3d": (functools.partial(F.conv3d, dilation=2), (2, 3, 12, 12, 12), (4, 3, 2, 2, 2), 4),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_is_rounded_once(dtype, name):
    function, *shapes = CONVOLUTIONS[name]
    # The gradients of a few weights are sums so long that float32's own error shows.
    check_rounded_once(function, [torch.randn(each) for each in shapes], dtype, roundings=1.1)


@pytest.mark.parametrize("batch", [2, 6])
def test_a_convolution_keeps_channels_last(dtype, batch):
    x = torch.randn(batch, 4, 200, 200).contiguous(memory_format=torch.channels_last)
    actual, exact = check_rounded_once(F.conv2d, [x, torch.randn(5, 4, 1, 1)], dtype, 1.1)
    assert [each.stride() for each in actual[:2]] == [each.stride() for each in exact[:2]]


@pytest.mark.parametrize(
    ("batch", "heads", "shared", "keys", "mask"),
    [(2, 4, 4, 9, None), (3, 4, 2, 3000, (3, 1, 8, 3000)), (1, 6, 3, 5000, (8, 5000))],
)
def test_attention_is_as_near_to_float64_as_the_cpus(dtype, batch, heads, shared, keys, mask):
    allowed = None if mask is None else torch.rand(mask) > 0.3

    def attend(*tensors):
        query, key, value = (each.transpose(1, 2) for each in tensors)
        where = None if allowed is None else allowed.to(query.device)
        return F.scaled_dot_product_attention(query, key, value, where, enable_gqa=True)

    sizes = [(8, heads), (keys, shared), (keys, shared)]
    inputs = [torch.randn(batch, *size, 64).to(dtype) for size in sizes]
    ours, cpus = (results_of(attend, inputs, device, dtype) for device in (DEVICE, "cpu"))
    exact = results_of(attend, inputs, "cpu", torch.float64)
    for actual, bound, expected in zip(ours, cpus, exact, strict=True):
        assert actual.stride() == bound.stride()
        assert error_of(actual, expected) <= error_of(bound, expected)


@pytest.mark.needs("composed", "autocast")
@pytest.mark.parametrize("is_mixed", [False, True])
def test_an_lstm_runs_a_layer_at_a_time(dtype, is_mixed):
    layer, x = nn.LSTM(6, 8, 2, bidirectional=True).to(dtype), torch.randn(7, 3, 6).to(dtype)

    def run(device, dtype, context):
        model = copy.deepcopy(layer).to(device, dtype)
        with context:
            output, (_, cell) = model(x.to(device, dtype))
        (output.sum() + cell.sum()).backward()
        return output, cell, model.weight_hh_l0.grad, model.bias_ih_l1.grad

    expected = run("cpu", torch.float64, contextlib.nullcontext())
    with record_launches() as launches:
        mixed = torch.autocast(DEVICE, dtype, enabled=is_mixed)
        actual = run(DEVICE, torch.float32 if is_mixed else dtype, mixed)
    assert [launch.op for launch in launches].count("aten::mkldnn_rnn_layer") == 4
    assert actual[0].dtype == actual[1].dtype == dtype
    for ours, theirs in zip(actual, expected, strict=True):
        assert error_of(ours.cpu(), theirs) < 2 * torch.finfo(dtype).eps


def test_the_fast_path_of_an_encoder_layer(dtype):
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval().to(dtype)
    x, padding = torch.randn(2, 9, 32).to(dtype), torch.arange(9).expand(2, 9) > 6
    with torch.no_grad(), without_instructions():
        exact = copy.deepcopy(layer).double()(x.double(), src_key_padding_mask=padding)
        bound = layer(x, src_key_padding_mask=padding)
        actual = layer.to(DEVICE)(x.to(DEVICE), src_key_padding_mask=padding.to(DEVICE))
    assert error_of(actual.cpu(), exact) <= error_of(bound, exact)


@pytest.mark.parametrize(
    ("function", "shapes", "second_dtype"),
    [
        (torch.bmm, [(2, 30, 40), (2, 41, 30)], None),
        (torch.bmm, [(2, 30, 40), (2, 40, 30)], torch.float32),
        (torch.mv, [(200, 100), (101,)], None),
        (F.conv2d, [(7, 4, 160, 160), (3, 5, 3, 3)], None),
        (F.conv2d, [(2, 4, 39, 39), (3, 4, 3, 3)], torch.float32),
    ],
)
def test_a_bad_call_gets_the_cpus_error(dtype, function, shapes, second_dtype):
    first, second = (
        torch.ones(shapes[0], dtype=dtype),
        torch.ones(shapes[1]).to(second_dtype or dtype),
    )
    with without_instructions():
        with pytest.raises(RuntimeError) as expected:
            function(first, second)
        with pytest.raises(RuntimeError) as actual:
            function(first.to(DEVICE), second.to(DEVICE))
    assert str(actual.value) == str(expected.value)


def test_scratch_space_takes_no_device_memory(run_python):
    code = """
        import torch
        torch.backends.mkldnn.enabled = False
        x = torch.ones(10 << 19, dtype=torch.half, device="openreg")
        weight = torch.ones(8, 8, 1, dtype=torch.half, device="openreg")
        for call in (
            lambda: x.view(-1, 2048)[:2048].T @ x.view(-1, 2048)[:2048],
            lambda: torch.bmm(x.view(5, 1024, 1024), x.view(5, 1024, 1024)),
            lambda: torch.conv1d(x.view(10, 8, -1), weight),
            lambda: torch.nn.functional.scaled_dot_product_attention(
                *[x.view(40, 16, 128, 64)] * 3
            ),
        ):
            torch.openreg.empty_cache()
            torch.openreg.reset_peak_memory_stats()
            assert call().flatten()[0].item() in (1, 8, 1024, 2048)
            assert torch.openreg.max_memory_allocated() < 21 << 20
            assert torch.openreg.max_memory_reserved() <= 32 << 20
    """
    run_python(code, env={"OPENREG_MEMORY": "32MiB", "OMP_NUM_THREADS": "1"})


def small_model(x, weight):
    features = F.conv2d(x, weight).flatten(2)
    return torch.bmm(features, features.mT)


@pytest.mark.needs("daemon")
def test_the_daemon_widens_too(dtype):
    from openreg._C.daemon import exchange_enabled

    inputs = [torch.randn(3, 8, 20, 20), torch.randn(16, 8, 3, 3) / 8]
    with without_instructions():
        expected = results_of(small_model, inputs, DEVICE, dtype)
        was_enabled = exchange_enabled(True)
        try:
            actual = results_of(small_model, inputs, DEVICE, dtype)
        finally:
            exchange_enabled(was_enabled)
    assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.needs("graph")
def test_a_graph_replays_widened_kernels(dtype):
    x, weight = (
        torch.zeros(3, 8, 20, 20).to(DEVICE, dtype),
        torch.randn(16, 8, 3, 3).to(DEVICE, dtype),
    )
    graph = torch.openreg.Graph()
    with without_instructions():
        with torch.openreg.graph(graph):
            result = small_model(x, weight)
        x.normal_(std=0.1)
        graph.replay()
        assert result.equal(small_model(x, weight))
