"""Compiled code has the memory of Inductor's plan for the card, or else no verdict."""

import pytest

pytest.importorskip("triton")
pytestmark = pytest.mark.needs("triton", "inductor")

MIB, GIB = 2**20, 2**30


def test_a_fused_loss_keeps_only_its_logits_and_their_gradient(fit):
    code = """
        logits = torch.randn(512, 65536, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        target = torch.randint(65536, (512,), device="cuda")
        loss = torch.compile(lambda x: F.cross_entropy((15 * torch.tanh(x / 15)).float(), target))
        loss(logits).backward()
    """
    assert fit(code, "--memory", "900MiB").report["peak_allocated"] // MIB == 128
    # Inductor leaves bfloat16 uncompiled on a card that only emulates it.
    on_a_t4 = fit(code, gpu="t4")
    assert on_a_t4.report["peak_allocated"] // MIB == 512


def test_compiled_attention_keeps_no_scores(fit):
    code = """
        from torch.nn.attention.flex_attention import flex_attention
        query = torch.randn(1, 32, 32768, 128, device="cuda").bfloat16().requires_grad_()
        attend = torch.compile(flex_attention) if sys.argv[1:] else flex_attention
        attend(query, query, query).sum().backward()
    """
    assert fit(code, arguments=["compiled"]).report["peak_allocated"] < 3 * GIB
    assert fit(code, status=1).report["peak_allocated"] > 128 * GIB


def test_cpp_kernels_get_no_verdict(fit):
    code = "torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device='cuda'))"
    assert "Triton" in fit(code, status=2, env={"OPENREG_INDUCTOR": "cpp"}).verdict


def test_code_that_falls_back_to_eager_mode_gets_no_verdict(fit):
    code = """
        def fail(graph):
            raise ValueError

        torch._dynamo.config.suppress_errors = True
        torch._inductor.config.post_grad_custom_post_pass = fail
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device="cuda"))
    """
    assert "could not be compiled" in fit(code, status=2).verdict


def test_a_compiled_module_and_optimizer_reach_a_steady_peak(fit):
    code = """
        model = torch.compile(nn.Linear(4096, 4096, bias=False, device="cuda"), fullgraph=True)
        optimizer = torch.optim.AdamW(model.parameters())
        step = torch.compile(optimizer.step)
        while True:
            model(torch.ones(8, 4096, device="cuda")).sum().backward()
            step()
    """
    result = fit(code, "--steps", "3")
    assert result.report["uses"]["optimizer_state"] // MIB == 128
    assert all("script.py:" in each["line"] for each in result.report["lines"])
    assert "global hooks" not in result.errors
    assert "_dynamo/" not in result.errors
