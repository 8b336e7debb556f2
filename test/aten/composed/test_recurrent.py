"""LSTM and GRU, which core sends to fused cells that have no CPU kernel."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.utils._pytree import tree_leaves

from openreg._testing import record_launches

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported")

aten = torch.ops.aten

OPTIONS = {
    "plain": {},
    "no_bias": {"bias": False},
    "stacked": {"num_layers": 3, "dropout": 0.25},
    "bidirectional": {"num_layers": 2, "bidirectional": True, "batch_first": True},
}
LAYERS = [
    *(
        pytest.param(kind, options, id=f"{kind.__name__}-{name}")
        for kind in (nn.LSTM, nn.GRU, nn.RNN)
        for name, options in OPTIONS.items()
    ),
    pytest.param(nn.LSTM, {"proj_size": 3, "bidirectional": True}, id="LSTM-projections"),
]


def outputs_and_gradients(module, x, device, *, dtype=None, lengths=None, order=1):
    module = copy.deepcopy(module).to(device, dtype)
    x = x.to(device, dtype, copy=True).requires_grad_()
    torch.manual_seed(1)
    if lengths is None:
        outputs = module(x)
    else:
        outputs = module(pack_padded_sequence(x, lengths, module.batch_first, enforce_sorted=False))
        assert isinstance(outputs[0], PackedSequence)
        outputs = outputs[0].data, outputs[1]
    results = latest = tree_leaves(outputs)
    for remaining in reversed(range(order)):
        loss = sum(tensor.sin().real.sum() for tensor in latest)
        latest = torch.autograd.grad(loss, [x, *module.parameters()], create_graph=remaining > 0)
        results = [*results, *latest]
    assert all(tensor.device == x.device and tensor.dtype == x.dtype for tensor in results)
    return [tensor.detach().cpu() for tensor in results]


def assert_matches_cpu(module, x, device="openreg", **how):
    torch.testing.assert_close(
        outputs_and_gradients(module, x, device, **how),
        outputs_and_gradients(module, x, "cpu", **how),
    )


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("lengths", [None, [2, 4, 1, 4]], ids=["padded", "packed"])
@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_layers_match_cpu(fallback, kind, options, lengths, dtype):
    assert_matches_cpu(kind(6, 5, **options), torch.randn(4, 4, 6), lengths=lengths, dtype=dtype)


@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_double_backward_matches_cpu(kind, options):
    assert_matches_cpu(kind(6, 5, **options), torch.randn(3, 2, 6), dtype=torch.float64, order=2)


@pytest.mark.parametrize("bias", [True, False])
def test_double_backward_through_whole_layers(bias):
    module, x = nn.LSTM(6, 5, bias=bias, bidirectional=True), torch.randn(3, 2, 6)
    actual = outputs_and_gradients(module, x, "openreg", order=2)
    expected = outputs_and_gradients(module, x, "cpu", dtype=torch.float64, order=2)
    torch.testing.assert_close(actual, expected, check_dtype=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 6), (6,), (0, 6)], ids=["batch", "unbatched", "empty"])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_cells_match_cpu(fallback, kind, bias, shape):
    assert_matches_cpu(kind(6, 5, bias=bias), torch.randn(shape), "openreg:1")


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_complex_numbers(kind):
    module, x = kind(6, 5, dtype=torch.complex128), torch.randn(3, 2, 6, dtype=torch.complex128)
    assert_matches_cpu(module, x)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_forward_mode(kind):
    module, x = kind(6, 5), torch.randn(3, 2, 6)

    def tangents(device, dtype):
        moved, primal = copy.deepcopy(module).to(device, dtype), x.to(device, dtype)
        gradient = torch.func.grad(lambda x: moved(x)[0].square().sum())
        with forward_ad.dual_level():
            dual = tuple(forward_ad.unpack_dual(moved(forward_ad.make_dual(primal, primal))[0]))
        return dual, [torch.func.jvp(f, (primal,), (primal,)) for f in (moved, gradient)]

    # In float32 the CPU's LSTM is oneDNN's, which has no forward mode.
    actual, expected = tangents("openreg", torch.float32), tangents("cpu", torch.float64)
    torch.testing.assert_close(actual, expected, check_device=False, check_dtype=False)


@pytest.mark.parametrize("used", [0, 1], ids=["hidden", "cell"])
def test_lstm_cell_with_one_output_unused(used):
    cell = nn.LSTMCell(3, 4).to("openreg", torch.float64)
    inputs = [torch.randn(2, n).to("openreg", torch.float64).requires_grad_() for n in (3, 4, 4)]
    assert torch.autograd.gradcheck(lambda x, h, c: cell(x, (h, c))[used], inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_half_precision_is_close_to_double(kind, dtype):
    module, x = kind(6, 5).to(dtype), torch.randn(4, 3, 6).to(dtype)
    tolerance = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(
        outputs_and_gradients(module, x, "openreg"),
        outputs_and_gradients(module, x, "cpu", dtype=torch.float64),
        check_dtype=False,
        rtol=tolerance,
        atol=tolerance,
    )


@pytest.mark.needs("autocast")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.LSTMCell, nn.GRUCell])
def test_autocast(kind):
    module, x = kind(6, 5), torch.randn(4, 6)
    expected = tree_leaves(module(x))[0]
    with torch.autocast("openreg", torch.float16):
        actual = tree_leaves(module.to("openreg")(x.to("openreg")))[0]
    actual.sum().backward()
    assert actual.dtype == torch.float16
    assert {parameter.grad.dtype for parameter in module.parameters()} == {torch.float32}
    tolerance = 4 * torch.finfo(torch.float16).eps
    torch.testing.assert_close(actual.cpu().float(), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_lstm_runs_a_layer_at_a_time_with_the_cpus_bits(mode):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    module, x = nn.LSTM(6, 5, num_layers=2), torch.randn(7, 3, 6)
    moved = copy.deepcopy(module).to("openreg")
    with mode(), record_launches() as launches:
        actual, expected = moved(x.to("openreg")), module(x)
    assert [launch.op for launch in launches].count("aten::mkldnn_rnn_layer") == 2
    torch.testing.assert_close(actual, expected, check_device=False, rtol=0, atol=0)


def test_lstm_runs_a_step_at_a_time_without_onednn():
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), record_launches() as launches:
        assert_matches_cpu(nn.LSTM(6, 5), torch.randn(4, 3, 6))
    assert "aten::mkldnn_rnn_layer" not in [launch.op for launch in launches]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_layer_left_on_the_cpu_is_refused(kind):
    with pytest.raises(RuntimeError, match="same device"):
        kind(6, 5)(torch.ones(4, 3, 6, device="openreg"))


@pytest.mark.parametrize(
    ("cell", "gates"), [(aten._thnn_fused_lstm_cell, 4), (aten._thnn_fused_gru_cell, 3)]
)
def test_cells_check_their_arguments(cell, gates):
    state = torch.ones(2, 5, device="openreg")
    good = torch.ones(2, gates * 5, device="openreg")
    with pytest.raises(RuntimeError, match=r"'hidden_gates' to have shape \[2, \d+\], but got"):
        cell(good, good[:1], state)
    with pytest.raises(RuntimeError, match="'input_gates' to have dtype Float, but got Double"):
        cell(good.double(), good, state)
    with pytest.raises(RuntimeError, match="or neither"):
        cell(good, good, state, good[0])
    with pytest.raises(RuntimeError, match=r"Expected all tensors .* 'hidden_gates' is on cpu"):
        cell(good, good.cpu(), state)
