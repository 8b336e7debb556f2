"""flash-attn's own Python, and a kernel from the Hub. test/outside has flash-attn's own tests."""

import importlib.util
import itertools
import sys
import types

import pytest
import torch
from torch.testing import assert_close

import openreg
from openreg._simulator.cuda_mode.kernels import take_substitutions

from ..fit.local_hub import File, serve

CLOSE = {"atol": 4e-3, "rtol": 4e-3}


@pytest.fixture(scope="module")
def package_modules(flash_attn_folder):
    """It defines operators, so it is imported once. No other test finds it."""
    with pytest.MonkeyPatch.context() as patch, openreg.as_cuda():
        patch.syspath_prepend(flash_attn_folder)
        importlib.import_module("flash_attn")
    names = [name for name in sys.modules if name.partition(".")[0] == "flash_attn"]
    return {name: sys.modules.pop(name) for name in names}


@pytest.fixture
def flash(package_modules, cuda_mode, monkeypatch):
    for name, module in package_modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    torch.manual_seed(0)
    yield package_modules["flash_attn"]
    take_substitutions()


@pytest.fixture
def without_the_package():
    if importlib.util.find_spec("flash_attn") is not None:
        pytest.skip("flash-attn is installed")


def reference(q, k, v, causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None):
    """For one sequence, as (tokens, heads, features)."""
    k, v = (each.repeat_interleave(q.size(1) // each.size(1), 1) for each in (k, v))
    scores = torch.einsum("qhf,khf->hqk", q, k) / q.size(-1) ** 0.5
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    ahead = torch.arange(len(k)) - (torch.arange(len(q)) + len(k) - len(q)).unsqueeze(1)
    if alibi_slopes is not None:
        scores = scores - alibi_slopes.view(-1, 1, 1) * ahead.abs()
    before, after = window_size[0], 0 if causal else window_size[1]
    hidden = ((ahead < -before) & (before >= 0)) | ((ahead > after) & (after >= 0))
    return torch.einsum("hqk,khf->qhf", scores.masked_fill(hidden, -torch.inf).softmax(-1), v)


def halves(*shape):
    return torch.randn(shape).half()


def integers(*values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def on_gpu(options):
    return {name: each.cuda() if torch.is_tensor(each) else each for name, each in options.items()}


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True},
        {"window_size": (3, 2)},
        {"causal": True, "softcap": 1.5},
        {"alibi_slopes": torch.tensor([0.1, 0.2, 0.3, 0.4])},
    ],
    ids="-".join,
)
def test_attention_and_its_gradients_match_the_cpu(flash, options, is_packed):
    queries, keys = ([0, 3, 10], [0, 9, 22]) if is_packed else ([0, 5, 10], [0, 11, 22])
    inputs, grad = (halves(10, 4, 20), halves(22, 2, 20), halves(22, 2, 20)), halves(10, 4, 20)
    q, k, v = host = [each.float().requires_grad_() for each in inputs]
    spans = zip(itertools.pairwise(queries), itertools.pairwise(keys), strict=True)
    expected = torch.cat([reference(q[a:b], k[c:d], v[c:d], **options) for (a, b), (c, d) in spans])

    leaves = [each.cuda().requires_grad_() for each in inputs]
    if is_packed:
        packing = integers(*queries), integers(*keys), 7, 13
        out = flash.flash_attn_varlen_func(*leaves, *packing, **on_gpu(options))
    else:
        batches = (each.unflatten(0, (2, -1)) for each in leaves)
        out = flash.flash_attn_func(*batches, **on_gpu(options)).flatten(0, 1)
    results = out, *torch.autograd.grad(out, leaves, grad.cuda())
    wanted = expected, *torch.autograd.grad(expected, host, grad.float())
    assert_close([each.cpu().float() for each in results], list(wanted), **CLOSE)


def test_the_backward_drops_what_the_forward_dropped(flash):
    q, k = (halves(1, 16, 1, 16).cuda() for _ in range(2))
    v = torch.eye(16).view(1, 16, 1, 16).half().cuda().requires_grad_()
    weights = flash.flash_attn_func(q, k, v, dropout_p=0.5)
    weights.backward(v.detach())
    assert 64 < (weights == 0).sum() < 192
    assert_close(v.grad.squeeze(), weights.squeeze().T, **CLOSE)


@pytest.mark.needs("inductor")
def test_it_compiles_as_one_graph(flash):
    q, starts = halves(6, 2, 8).cuda().requires_grad_(), integers(0, 2, 6)

    def attend(q):
        packing = starts, starts.clone(), 4, 4  # Dynamo refuses one tensor as two arguments.
        return flash.flash_attn_varlen_func(q, q * 2, q + 1, *packing, causal=True)

    compiled, eager = torch.compile(attend, backend="aot_eager", fullgraph=True)(q), attend(q)
    assert_close(compiled, eager)
    assert_close(*(torch.autograd.grad(each.sum(), q) for each in (compiled, eager)))


def rotated(rows, start, angles):
    turns = torch.polar(torch.tensor(1.0), angles[start : start + len(rows)]).unsqueeze(1)
    pairs = torch.view_as_complex(rows.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2)


@pytest.mark.parametrize("layout", ["dense", "indexed", "paged"])
def test_the_cache_takes_rotated_keys_and_serves_them(flash, layout):
    lengths, angles = [255, 7], torch.rand(512, 8)
    q, k, v = halves(2, 3, 4, 16), halves(2, 3, 2, 16), halves(2, 3, 2, 16)
    old = halves(2, 2, 512, 2, 16)
    cache, places = old.cuda(), {}
    if layout == "indexed":
        cache, places = cache.flip(1), {"cache_batch_idx": integers(1, 0)}
    elif layout == "paged":
        cache = cache.view(2, 4, 256, 2, 16).flip(1)
        places = {"block_table": integers(3, 2, 1, 0).view(2, 2)}
    tables = angles.cos().half().cuda(), angles.sin().half().cuda()
    out = flash.flash_attn_with_kvcache(
        q.cuda(), *cache, k.cuda(), v.cuda(), *tables, integers(*lengths), causal=True, **places
    )
    new = (cache if layout == "dense" else cache.flip(1)).view(old.shape).cpu().float()
    expected = old.float()
    for row, length in enumerate(lengths):
        expected[0, row, length : length + 3] = rotated(k[row], length, angles)
        expected[1, row, length : length + 3] = v[row]
        seen = expected[:, row, : length + 3]
        wanted = reference(rotated(q[row], length, angles), *seen, causal=True)
        assert_close(out[row].cpu().float(), wanted, **CLOSE)
    assert_close(new, expected, **CLOSE)


def test_the_cache_may_be_filled_but_not_overrun(flash):
    new, cache = halves(1, 2, 1, 8).cuda(), halves(2, 1, 4, 1, 8).cuda()
    flash.flash_attn_with_kvcache(new, *cache, new, new, cache_seqlens=2)
    assert_close(cache[0, :, 2:], new)
    with pytest.raises(RuntimeError, match="outside its cache of 4 keys"):
        flash.flash_attn_with_kvcache(new, *cache, new, new, cache_seqlens=3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda q: {"q": q.float()}, "only support fp16 and bf16"),
        (lambda q: {"k": q.bfloat16()}, "query and key must have the same dtype"),
        (lambda q: {"k": q.cpu()}, "k must be on CUDA"),
        (lambda q: dict.fromkeys("qkv", q.repeat(1, 1, 2)), "head dimension at most 256"),
        (lambda q: dict.fromkeys("kv", q[:, :2]), "must divide number of heads"),
        (lambda q: {"cu_seqlens_q": integers(0, 4).long()}, "cu_seqlens_q must have dtype int32"),
        (lambda q: {"cu_seqlens_k": integers(0, 2, 4)}, r"cu_seqlens_k must have shape \(2\)"),
        (lambda q: {"alibi_slopes": q[0, :, 0]}, "ALiBi slopes must have dtype fp32"),
        (lambda q: {"dropout_p": 0.1}, "Softcapping does not support dropout"),
    ],
)
def test_it_refuses_what_flash_attn_does(flash, change, message):
    q, starts = halves(4, 3, 256).cuda(), integers(0, 4)
    valid = dict.fromkeys("qkv", q) | dict.fromkeys(("cu_seqlens_q", "cu_seqlens_k"), starts)
    valid |= {"max_seqlen_q": 4, "max_seqlen_k": 4, "softcap": 30.0}
    assert flash.flash_attn_varlen_func(**valid).isfinite().all()
    with pytest.raises(RuntimeError, match=message):
        flash.flash_attn_varlen_func(**valid | change(q))


def test_a_card_before_ampere_is_refused(run_as_cuda, flash_attn_folder):
    code = f"""
        import sys
        sys.path.append({flash_attn_folder!r})
        from flash_attn import flash_attn_func

        q = torch.ones(1, 1, 1, 8, dtype=torch.half, device="cuda")
        with pytest.raises(RuntimeError, match="only supports Ampere GPUs or newer"):
            flash_attn_func(q, q, q)
    """
    run_as_cuda(code, env={"OPENREG_GPU": "t4"})


def test_no_scores_take_device_memory(flash):
    q = halves(1, 512, 2, 8).cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    flash.flash_attn_func(q, q, q, softcap=5.0)
    log_sum_exp, generator_state = 2 * 512 * 4, 512
    assert torch.cuda.max_memory_allocated() - before == q.nbytes + log_sum_exp + generator_state


def test_the_extension_exists_for_the_package_and_only_in_the_mode(monkeypatch):
    monkeypatch.setitem(sys.modules, "flash_attn", types.ModuleType("flash_attn"))
    with openreg.as_cuda():
        import flash_attn_2_cuda as extension

        q, rule = halves(1, 5, 2, 8).cuda(), (0.0, 8**-0.5, True, -1, -1, 0.0)
        out, sums, _, state = extension.fwd(q, q, q, None, None, *rule, False, None)
        results = extension.bwd(q, q, q, q, out, sums, *[None] * 4, *rule, False, None, state)
        assert_close(out[0].cpu().float(), reference(*[q[0].cpu().float()] * 3, True), **CLOSE)
        assert_close(results[3][..., :5], (q.float() * out).sum(-1).mT)
        assert {"flash_attn_2_cuda.fwd", "flash_attn_2_cuda.bwd"} <= take_substitutions().keys()
    assert "flash_attn_2_cuda" not in sys.modules


@pytest.mark.parametrize("name", ["flash_attn", "flash_attn_2_cuda"])
def test_a_missing_package_stays_missing_with_advice(without_the_package, cuda_mode, name):
    assert importlib.util.find_spec(name) is None
    with pytest.raises(ModuleNotFoundError, match="SKIP_CUDA_BUILD=TRUE pip install") as caught:
        importlib.import_module(name)
    assert caught.value.name == name


LLAMA = """
    import sys
    import transformers as T

    def build(attention):
        torch.manual_seed(0)
        sizes = dict(hidden_size=32, intermediate_size=32, vocab_size=32, num_hidden_layers=1)
        config = T.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
        return T.AutoModelForCausalLM.from_config(config, attn_implementation=attention)

    def check(attention):
        tokens, mask = torch.randint(32, (2, 9)), torch.arange(9) < torch.tensor([[9], [5]])
        expected = build("eager")(tokens, mask).logits[mask]
        logits = build(attention).half().cuda()(tokens.cuda(), mask.cuda()).logits
        torch.testing.assert_close(logits.cpu().float()[mask], expected, atol=2e-3, rtol=0)
"""
HUB_KERNEL = "kernels-community/flash-attn2"
KERNEL_SOURCE = b"""
import torch
from . import _flash_attn2_cuda_1234567

ops = torch.ops._flash_attn2_cuda_1234567

def flash_attn_func(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False):
    return ops.fwd(q, k, v, None, None, dropout_p, softmax_scale, causal, -1, -1, 0, False, None)[0]

def flash_attn_varlen_func(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, softmax_scale, causal
):
    print("The repository's own Python ran.")
    packing = cu_seqlens_q, cu_seqlens_k, None, None, None, None, max_seqlen_q, max_seqlen_k
    rule = 0.0, softmax_scale, False, causal, -1, -1, 0.0
    return ops.varlen_fwd(q, k, v, None, *packing, *rule, False, None)[0]

def flash_attn_with_kvcache():
    raise NotImplementedError
"""


@pytest.fixture
def hub():
    pytest.importorskip("kernels")
    with serve() as server:
        yield server


def test_the_hubs_kernel_runs_without_its_library(without_the_package, run_as_cuda, hub, tmp_path):
    metadata = {
        "name": "flash-attn2",
        "id": "_flash_attn2_cuda_1234567",
        "version": 1,
        "license": "BSD-3-Clause",
        "python-depends": [],
        "backend": {"type": "cuda"},
    }
    files = {
        "metadata.json": metadata,
        "__init__.py": KERNEL_SOURCE,
        "_flash_attn2_cuda_1234567.abi3.so": b"Loading this would fail.",
    }
    folder = "build/torch-cuda" if torch.version.cuda else "build/torch-cpu"
    hub.models[HUB_KERNEL] = {f"{folder}/{name}": File.of(each) for name, each in files.items()}
    code = (
        LLAMA
        + """
    check("flash_attention_2")
    """
    )
    result = run_as_cuda(code, env=hub.environment(tmp_path))
    assert "The repository's own Python ran." in result.stdout
    assert "flash_attn_2_cuda.varlen_fwd was not tested on CUDA" in result.stderr


def test_without_the_hubs_kernel_transformers_gets_advice_and_then_the_package(
    without_the_package, flash_attn_folder, run_as_cuda, hub, tmp_path
):
    code = (
        LLAMA
        + f"""
    for attention in ("flash_attention_2", {HUB_KERNEL!r}):
        with pytest.raises((ImportError, ValueError), match="FLASH_ATTENTION_SKIP_CUDA_BUILD=TRUE"):
            build(attention)
    sys.path.append({flash_attn_folder!r})
    with pytest.warns(UserWarning, match="could not be fetched, so flash_attn takes its place"):
        check({HUB_KERNEL!r})
    """
    )
    run_as_cuda(code, env=hub.environment(tmp_path))


def test_transformers_uses_the_package(flash_attn_folder, run_as_cuda):
    code = f"""
    import sys
    sys.path.append({flash_attn_folder!r})
    {LLAMA}
    check("flash_attention_2")
    assert "flash_attn.flash_attn_interface" in sys.modules
    """
    run_as_cuda(code, env={"HF_HUB_OFFLINE": "1"})
