"""bitsandbytes' Python for CUDA runs over openreg's stand-in for its native library."""

import sys

import pytest
import torch
from torch.testing import assert_close

import openreg
from openreg._simulator.cuda_mode.kernels import take_substitutions

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def bnb(cuda_mode):
    torch.manual_seed(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "kernels", None)  # It would ask the Hub for a CPU kernel.
        package = pytest.importorskip("bitsandbytes")
    yield package
    take_substitutions()


def peak_of(work):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("shape", [(64, 128), (7, 11)])
def test_four_bits_round_to_the_nearest_code(bnb, kind, shape):
    values = torch.randn(shape)
    packed, state = bnb.functional.quantize_4bit(values.cuda(), quant_type=kind, blocksize=64)
    scales = torch.cat(
        [block.abs().max().expand(len(block)) for block in values.flatten().split(64)]
    )
    levels = scales.unsqueeze(1) * state.code.cpu()
    nearest = levels.gather(1, (levels - values.view(-1, 1)).abs().argmin(1, keepdim=True))
    result = bnb.functional.dequantize_4bit(packed, state)
    assert_close(result.cpu(), nearest.view(shape), atol=1e-3, rtol=1e-3)
    assert "prebuilt library" in take_substitutions()["bitsandbytes::dequantize_4bit"]


@pytest.mark.parametrize("rows", [1, 2000], ids=["fused", "dequantized"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_four_bit_layer_is_its_dequantized_weight(bnb, rows, is_nested):
    layer = bnb.nn.Linear4bit(128, 64, compress_statistics=is_nested, quant_type="nf4").cuda()
    weight = bnb.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state).cpu()
    x = torch.randn(rows, 128, device="cuda", requires_grad=True)
    out = layer(x)
    out.sum().backward()
    assert_close(out.cpu(), x.cpu() @ weight.T + layer.bias.cpu(), atol=1e-4, rtol=1e-4)
    assert_close(x.grad.cpu(), weight.sum(0).expand(rows, -1), atol=1e-4, rtol=1e-4)


def test_a_vector_times_four_bits(bnb):
    packed, state = bnb.functional.quantize_4bit(torch.randn(32, 128).cuda(), quant_type="nf4")
    x, weight = torch.randn(1, 128).cuda(), bnb.functional.dequantize_4bit(packed, state)
    result = bnb.functional.gemv_4bit(x, packed.t(), state=state)
    assert_close(result, x @ weight.T, atol=1e-4, rtol=1e-4)


def test_an_eight_bit_layer_keeps_its_outliers(bnb):
    plain, x = torch.nn.Linear(64, 32), torch.randn(8, 64)
    x[:, 3] = 20
    layer = bnb.nn.Linear8bitLt(64, 32, has_fp16_weights=False, threshold=6.0)
    layer.load_state_dict(plain.state_dict())
    assert_close(layer.cuda()(x.half().cuda()).cpu().float(), plain(x), atol=0.03, rtol=0.01)


def test_only_what_cudas_python_allocates_is_charged(bnb):
    layer = bnb.nn.Linear4bit(512, 512, bias=False, compress_statistics=False).cuda()
    weight, dequantized = layer.weight, 512 * 512 * 4
    assert (
        peak_of(lambda: bnb.functional.dequantize_4bit(weight, weight.quant_state)) == dequantized
    )
    one, many = torch.ones(1, 512, device="cuda"), torch.ones(2000, 512, device="cuda")
    assert peak_of(lambda: layer(one)) == one.nbytes
    assert peak_of(lambda: layer(many)) >= many.nbytes + dequantized


def train(optimizer_type, device):
    torch.manual_seed(0)
    parameter = torch.randn(400, 256).to(device).requires_grad_()
    optimizer = optimizer_type([parameter], lr=0.01)
    for _ in range(3):
        parameter.grad = torch.randn(400, 256).to(device)
        optimizer.step()
    return parameter.detach().cpu(), optimizer.state[parameter]


@pytest.mark.parametrize(
    "name", ["AdamW32bit", "AdamW8bit", "Lion8bit", "AdEMAMix32bit", "AdEMAMix8bit"]
)
def test_a_paged_optimizer_steps_as_on_the_cpu_with_its_state_outside_the_allocator(bnb, name):
    plain, paged = getattr(bnb.optim, name), getattr(bnb.optim, f"Paged{name}")
    expected, _ = train(plain, "cpu")
    assert_close(train(plain, "cuda")[0], expected, atol=2e-3, rtol=0)
    before = torch.cuda.memory_allocated()
    result, state = train(paged, "cuda")
    assert_close(result, expected, atol=2e-3, rtol=0)
    assert state["state1"].is_paged
    assert state["state1"].any()
    assert torch.cuda.memory_allocated() - before < state["state1"].nbytes / 4


def test_a_host_tensor_is_an_error_and_not_a_crash(bnb):
    packed, state = bnb.functional.quantize_4bit(torch.randn(64).cuda())
    state.absmax = state.absmax.cpu()
    with pytest.raises(RuntimeError, match="not on a GPU"):
        bnb.functional.dequantize_4bit(packed, state)


def test_a_tensor_that_is_too_short_is_an_error(bnb):
    packed, state = bnb.functional.quantize_4bit(torch.randn(128).cuda())
    state.absmax = state.absmax[:1].clone()
    with pytest.raises(RuntimeError, match="needs 8 bytes of a tensor that has 4"):
        bnb.functional.dequantize_4bit(packed, state)


@pytest.mark.needs("graph", "sanitizer")
def test_a_graph_replays_a_layer_and_the_sanitizer_sees_its_result_written(bnb):
    layer, x = bnb.nn.Linear4bit(64, 64).cuda(), torch.zeros(1, 64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with openreg.sanitize(), torch.no_grad():
        layer(x)
        with torch.cuda.graph(graph):
            result = layer(x + 1)
        x.normal_()
        graph.replay()
        assert_close(result, layer(x + 1))


def test_a_function_without_a_stand_in_raises(bnb):
    with pytest.raises(NotImplementedError, match="cigemm needs a real GPU"):
        bnb.functional.lib.cigemm()
