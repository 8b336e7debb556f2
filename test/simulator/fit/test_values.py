"""What a script reads in a dry run."""

import pytest


def test_what_is_small_and_has_known_inputs_is_computed(fit):
    result = fit("""
        lengths = torch.tensor([3, 2048, 7]).cuda()
        mask = torch.arange(2048, device="cuda") < lengths[:, None]
        assert mask.sum(1).tolist() == [3, 2048, 7]
        assert (mask.cumsum(1) - 1)[:, -1].tolist() == [2, 2047, 6]
        assert torch.ones(2048, 2048, dtype=torch.bool, device="cuda").tril().sum() == 1024 * 2049
        large = torch.randn(3, 2048, 4096, device="cuda")
        assert large[mask].shape == (2058, 4096)
        counter = torch.zeros((), device="cuda")
        for _ in range(3):
            counter += 1
        assert counter.item() == 3
    """)
    assert result.report["guesses"] == []


def test_an_unknown_value_is_harmless_and_an_unknown_size_is_its_bound(fit):
    result = fit("""
        large = torch.randn(4096, 4096, device="cuda")
        assert 0 < large.square().mean().item() < 1
        assert large[large > 0].shape == (4096 * 4096,)
        assert large.isfinite().all() and not large.isnan().any()
        assert large.std(1).div(large.var(1) - 0.5).isfinite().all()
        assert large.cpu().isfinite().all() and large[7, :3].isfinite().all()
        assert 0 <= large.argmax(1).max() < 4096
    """)
    guesses = {(each["line"].rpartition(":")[2], each["kind"]) for each in result.report["guesses"]}
    assert {("5", "read"), ("6", "shape"), ("7", "read")} <= guesses
    assert "script.py:6: aten::index.Tensor took the largest size" in result.out


@pytest.mark.full
def test_a_scaled_and_clipped_step_is_taken(fit):
    result = fit("""
        model = nn.Sequential(nn.Linear(4096, 4096), nn.LayerNorm(4096), nn.Linear(4096, 9)).cuda()
        optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler()
        for _ in range(3):
            with torch.autocast("cuda"):
                logits = model(torch.randn(64, 4096).cuda())
                loss = F.cross_entropy(logits, torch.randint(9, (64,)).cuda())
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, error_if_nonfinite=True)
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() == 2**16
    """)
    assert result.report["steps"] == 3


def test_large_tensors_cost_the_host_nothing(fit):
    fit(
        """
        import resource
        x = torch.randn(2**16, 2**16, device="cuda", requires_grad=True)
        F.dropout(x @ x.T).softmax(-1).to(torch.bfloat16).sum().backward()
        x.grad.untyped_storage().clone()
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 2**20
        """,
        gpu="b200",
    )


@pytest.mark.full
def test_compiled_code_runs_eagerly_and_is_called_an_estimate(fit):
    code = """
        def never(graph, inputs):
            raise AssertionError

        torch.compile(torch.sin, backend=never)(torch.ones(2**24, device="cuda"))
    """
    assert "estimate" in fit(code).report["notes"][0]


@pytest.mark.full
def test_a_model_that_is_built_on_the_host_is_pointed_out(fit):
    result = fit("nn.Sequential(*(nn.Linear(4096, 4096) for _ in range(7))).cuda()")
    assert "script.py:4 builds a model on the host first" in result.errors
    assert "on the host first" in result.report["notes"][0]
