"""A long loop without gradients runs only the passes that could raise the peak."""

MIB = 2**20
# A pass takes 128 MiB for a moment, and gives 2 MiB.
MODEL = """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.empty(2**25, device="cuda"))
                self.calls, self.kept = 0, []

            def forward(self, x, keeps=False):
                self.calls += 1
                for _ in range(5000):
                    torch.empty(1, device="cuda")
                if keeps:
                    self.kept.append(torch.empty(2**21, device="cuda"))
                return {"sample": x + (self.weight * 2).sum(), "rest": None}

        model, x = Model(), torch.empty(2**19, device="cuda")
        torch.set_grad_enabled(False)
"""


def test_a_samplers_loop_is_cut_short_and_training_is_not(fit):
    code = """
        for _ in range(100):
            result = model(x)
            x = result["sample"]
        assert model.calls < 12, model.calls
        assert (x.shape, result["rest"], x[0].item()) == ((2**19,), None, 0.5)
        before = model.calls
        assert model(x[:5])["sample"].shape == (5,)
        with torch.enable_grad():
            assert model(x)["sample"].requires_grad
        assert model.calls == before + 2
        del model
        assert torch.cuda.memory_allocated() < 2**24
    """
    assert "only repeated earlier ones" in fit(MODEL + code).out


def test_passes_go_on_while_memory_grows(fit):
    code = """
        results = [model(x) for _ in range(14)]
        for _ in range(6):
            model(x, keeps=True)
        assert model.calls == 20
    """
    report = fit(MODEL + code).report
    assert report["notes"] == []
    assert report["peak_allocated"] >= (2 * 128 + 14 * 2 + 6 * 8) * MIB
