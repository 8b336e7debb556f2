"""When "fits" may be said, and with which reservations."""

import pytest

GIB = 2**30


def test_a_short_script_reaches_what_follows_its_training(fit):
    code = """
        weight = torch.ones(9, device="cuda", requires_grad=True)
        optimizer = torch.optim.SGD([weight])
        for _ in range(50):
            optimizer.step()
        torch.save(weight, "weight.pt")
        torch.empty(2**33, device="cuda")
    """
    result = fit(code, gpu="t4", status=1)
    assert (result.report["steps"], result.report["complete"]) == (50, True)
    assert "only" not in result.verdict


def test_the_verdict_says_that_an_optimizer_had_not_stepped(fit):
    code = """
        first, second = (torch.optim.Adam([torch.ones(9, device="cuda")]) for _ in range(2))
        while True:
            first.step()
    """
    verdict = fit(code, "--steps", "2").verdict
    assert "first 2 optimizer steps only and without 1 optimizer yet to step" in verdict


def test_a_failure_has_its_cause_and_the_peak_so_far(fit):
    code = """
        model = nn.Linear(16384, 16384, bias=False, device="cuda")
        try:
            model(torch.randn(4, 16384))
        finally:
            torch.save(model.state_dict(), "last.pt")
    """
    result = fit(code, status=2)
    assert "same device" in result.verdict
    assert (result.report["peak_allocated"], result.report["last_guess"]) == (GIB, None)
    assert "Until then it needed 1.5 GiB" in result.out


def test_a_failure_after_a_guess_names_it(fit):
    code = """
        accuracy = torch.ones(2**20, device="cuda").mean().item()
        assert accuracy > 0.9
    """
    assert "The last was at script.py:4: aten::item read a guess" in fit(code, status=2).out


CUSTOM_OPERATOR = """
    @torch.library.custom_op("mine::positives", mutates_args=(), device_types="cpu")
    def positives(x: torch.Tensor) -> torch.Tensor:
        return x[x > 0]

    @positives.register_fake
    def _(x):
        return x.new_empty(torch.library.get_ctx().new_dynamic_size({}))

    large = torch.randn(2**22, device="cuda")
    counts = large.long()
"""


@pytest.mark.parametrize(
    "call",
    [
        "large.repeat_interleave(counts)",
        "counts.bincount()",
        "positives(large)",
        "(sparse := large.view(2048, -1).to_sparse()) @ sparse",
    ],
)
def test_a_size_without_a_bound_leaves_no_verdict(fit, call):
    result = fit(f"{CUSTOM_OPERATOR.format('')}    {call}", status=2)
    assert "script.py:14, the size of" in result.verdict
    assert result.report["peak_allocated"] >= 3 * 2**24


def test_their_neighbours_that_have_one_get_a_verdict(fit):
    code = """
    import torchvision
    assert len(large.repeat_interleave(counts, output_size=7)) == 7
    assert len(large.repeat_interleave(3)) == 3 * 2**22
    assert len(large.view(2, -1).repeat_interleave(torch.tensor([2, 3]).cuda(), 0)) == 5
    assert len(counts.bincount(minlength=8)) == 8
    assert len(positives(large)) == (large > 0).sum() == 2**22
    assert len(positives(torch.tensor([1.0, -1.0]).cuda())) == 1
    assert len(torchvision.ops.nms(large.view(-1, 4), large[: 2**20], 0.5)) == 2**20
    """
    fit(CUSTOM_OPERATOR.format("max=len(x)") + code)


def test_a_script_that_retries_with_less_gets_the_cards_error(fit):
    code = """
        for size in (64, 32, 16, 8):
            try:
                kept = torch.empty(size * 2**28, device="cuda")
                break
            except torch.OutOfMemoryError as error:
                assert "CUDA out of memory" in str(error) and "capacity of 14." in str(error)
    """
    result = fit(code, gpu="t4")
    assert (result.report["peak_allocated"], result.report["caught"]) == (8 * GIB, 3)
    assert "caught 3 out-of-memory errors" in result.verdict


@pytest.mark.parametrize("batches", ["range(1)", "itertools.count()"])
def test_one_that_catches_it_and_gets_nothing_done_does_not_fit(fit, batches):
    code = f"""
        import itertools
        optimizer = torch.optim.SGD([torch.ones(1, device="cuda")])
        for _ in {batches}:
            try:
                torch.ones(1, device="cuda").repeat(2**33)
                optimizer.step()
            except torch.OutOfMemoryError:
                print("skipping a batch")
    """
    assert fit(code, "--steps", "2", gpu="t4", status=1).report["needed"] > 32 * GIB


def test_a_share_that_the_script_sets_is_its_limit(fit):
    code = """
        torch.cuda.set_per_process_memory_fraction(0.25)
        assert torch.cuda.get_per_process_memory_fraction() == 0.25
        torch.empty(2**31, device="cuda")
    """
    assert "share" in fit(code, gpu="t4", status=1).verdict


def test_little_headroom_is_doubtful_and_the_search_stays_clear_of_it(fit):
    code = "torch.empty(int(sys.argv[1]) * 2**28, device='cuda')"
    result = fit(code, "--memory", "16GiB", arguments=["15"])
    assert (result.report["headroom"], result.report["doubtful"]) == (GIB // 2, True)
    assert "doubtful" in result.verdict
    result = fit(code, "--memory", "16GiB", "--search", "B=14..16", arguments=["{B}"])
    assert (result.report["search"]["largest"], result.report["doubtful"]) == (14, False)
