"""Programs that Inductor compiles to Triton. `test_inductor.py` runs them, under the sanitizer.

A card and a language are chosen once for a process, so this file gets a pytest of its own.
"""

import copy

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from torch._higher_order_ops.associative_scan import associative_scan
from torch._inductor.exc import InductorError
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing import assert_close

from openreg._testing import record_launches

DEVICE = "cuda" if torch.cuda.is_available() else "openreg"


@pytest.fixture(autouse=True)
def start_afresh():
    torch.manual_seed(0)
    yield
    torch.compiler.reset()


def compare_with_the_cpu(function, *inputs, reference=None, tolerance=1e-3, **options):
    """Compares the result and the gradients, and returns the names of the launches."""

    def run(function, device):
        leaves = [x.to(device, copy=True).requires_grad_(x.is_floating_point()) for x in inputs]
        result = function(*leaves)
        result.float().square().sum().backward()
        return [result.cpu(), *(leaf.grad.cpu() for leaf in leaves if leaf.requires_grad)]

    expected = run(reference or function, "cpu")
    if isinstance(function, nn.Module):
        function = copy.deepcopy(function).to(DEVICE)
    with record_launches() as launches:
        actual = run(torch.compile(function, fullgraph=True, **options), DEVICE)
    assert_close(actual, expected, atol=tolerance, rtol=tolerance)
    return " ".join(each.op for each in launches)


def test_any_device_gets_fused_triton_kernels():
    def loss(weight, tokens):
        hidden = F.layer_norm(F.embedding(tokens, weight), [7])
        return F.cross_entropy(F.pad(hidden, (1, 1)).cumsum(1), tokens % 9)

    names = compare_with_the_cpu(loss, torch.randn(11, 7), torch.randint(11, (13,)))
    assert "triton_per_fused" in names
    assert "cpp_fused" not in names


def test_any_device_index_and_stream_are_followed():
    x = torch.linspace(0, 1, 9, device=f"{DEVICE}:1")
    side = torch.Stream(x.device)
    side.wait_stream(torch.accelerator.current_stream(1))
    with side, record_launches() as launches:
        result = torch.compile(lambda x: x.sin() + 1)(x)
        assert result.device == x.device
        on_host = result.cpu()
    (kernel,) = (each for each in launches if each.op.startswith("triton"))
    assert kernel.stream.stream_id == side.stream_id
    assert_close(on_host, x.cpu().sin() + 1)


@triton.jit
def increment(values, count, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(values + lanes, tl.load(values + lanes, lanes < count) + 1, lanes < count)


CONFIGS = [triton.Config({"BLOCK": size}) for size in (16, 32, 64)]
careful = triton.autotune(CONFIGS, key=[], restore_value=["values"])(increment)
careless = triton.autotune(CONFIGS, key=[])(increment)


@pytest.mark.parametrize(
    ("kernel", "setting", "trials"), [(careful, "all", 0), (careless, "all", 3), (careless, "", 2)]
)
def test_any_device_shows_a_users_trials_unless_restored(monkeypatch, kernel, setting, trials):
    def function(x):
        doubled = x * 2
        kernel[(1,)](doubled, 9)
        return doubled

    monkeypatch.setenv("OPENREG_AUTOTUNE", setting)
    with torch._inductor.utils.fresh_cache():
        result = torch.compile(function, fullgraph=True)(torch.ones(9, device=DEVICE))
    assert result.tolist() == [3 + trials] * 9


def test_attention_takes_the_cards_kernel():
    def attend(x):
        return F.scaled_dot_product_attention(x, x * 2, x, is_causal=True)

    x = torch.randn(2, 2, 9, 16).half()
    names = compare_with_the_cpu(attend, x, tolerance=5e-2, dynamic=True)
    assert "openreg::_fused_attention_backward" in names


def test_a_convolution_has_the_strides_that_inductor_expects():
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 1))
    compare_with_the_cpu(layers, torch.randn(2, 3, 6, 6), tolerance=1e-2)


def test_max_autotune_takes_a_template_and_reads_no_clock(monkeypatch):
    monkeypatch.setattr(torch.cuda.Event, "elapsed_time", None)
    inputs = torch.randn(41, 47), torch.randn(47, 25)
    mode = "max-autotune-no-cudagraphs"
    names = compare_with_the_cpu(lambda a, b: (a @ b).relu(), *inputs, mode=mode)
    assert "triton_tem_fused_mm_relu" in names


def test_a_program_that_uses_inductors_benchmarker_gets_a_time():
    calls = []
    benchmarker = torch._inductor.runtime.benchmarking.benchmarker
    assert benchmarker.benchmark_gpu(lambda: calls.append(None), warmup=1, rep=1) >= 0
    assert len(calls) > 1


def test_flex_attention_takes_its_templates():
    mask = create_block_mask(lambda b, h, row, column: row >= column, 1, 1, 130, 130, DEVICE)
    names = compare_with_the_cpu(
        lambda *qkv: flex_attention(*qkv, block_mask=mask),
        *torch.randn(3, 1, 1, 130, 16),
        reference=lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
    )
    assert "triton_tem_fused" in names

    narrow = torch.randn(1, 1, 128, 8, device=DEVICE)
    with pytest.raises(InductorError, match="at least 16"):
        torch.compile(flex_attention)(narrow, narrow, narrow)


def test_an_associative_scan():
    x = torch.randn(3, 20)
    scan = torch.compile(lambda x: associative_scan(torch.add, x, 1), fullgraph=True)
    assert_close(scan(x.to(DEVICE)).cpu(), x.cumsum(1))


def test_random_numbers_follow_the_seed():
    drop, x = torch.compile(lambda x: F.dropout(x, 0.5)), torch.ones(1000, device=DEVICE)
    first, second = drop(x), drop(x)
    torch.manual_seed(0)
    assert torch.equal(drop(x), first)
    assert not torch.equal(first, second)
    assert 400 < first.count_nonzero() < 600


@pytest.mark.parametrize("options", [{"mode": "reduce-overhead"}, {"backend": "cudagraphs"}])
def test_training_is_replayed_from_graph_trees(monkeypatch, options):
    replays = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    reference = nn.Sequential(nn.Linear(8, 8), nn.GELU())
    model = copy.deepcopy(reference).to(DEVICE)
    compiled = torch.compile(model, **options)
    for x in torch.randn(4, 2, 8):
        replays.clear()
        for each in (model, reference):
            each.zero_grad()
        compiled(x.to(DEVICE)).square().sum().backward()
        reference(x).square().sum().backward()
        assert_close(model[0].weight.grad.cpu(), reference[0].weight.grad)
    assert len(replays) == 2  # The forward and the backward.


def test_the_sanitizer_sees_inside_a_generated_kernel():
    with pytest.raises(RuntimeError, match=r"(?i)uninitialized"):
        torch.compile(lambda x: x.sin().sum())(torch.empty(9, device=DEVICE)).item()
