"""The verdict, the figures beside it, and when the run stops."""

import pytest

MIB, GIB = 2**20, 2**30
WEIGHT = 16384 * 16384 * 4

TRAINING = """
    model = nn.Linear(16384, 16384, bias=False, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for step in range(10**9):
        optimizer.zero_grad()
        model(torch.randn(1024, 16384, device="cuda")).sum().backward()
        optimizer.step()
"""


@pytest.fixture(scope="module")
def training(fit_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    return fit_in(folder, TRAINING, "--memory-report", "memory.html"), folder


def test_a_program_that_fits_has_its_headroom(training):
    result, _ = training
    report = result.report
    assert (result.status, report["verdict"], report["format_version"]) == (0, "fits", 1)
    assert report["peak_allocated"] <= report["peak_reserved"]
    assert report["headroom"] == report["capacity"] - report["peak_reserved"] - report["context"]
    assert report["smallest_card"] == "t4"
    assert "Verdict: fits on a100" in result.out


def test_the_peak_is_split_by_use_and_by_line(training):
    report = training[0].report
    uses = report["uses"]
    assert sum(uses.values()) == report["peak_allocated"]
    assert (uses["parameters"], uses["gradients"]) == (WEIGHT, WEIGHT)
    assert uses["optimizer_state"] == 2 * WEIGHT + 512
    assert 64 * MIB <= uses["activations"] < 65 * MIB
    assert report["lines"][0]["line"].endswith("script.py:9")
    assert report["lines"][0]["use"] == "optimizer_state"


def test_an_endless_loop_stops_once_the_peak_is_steady(training):
    result, _ = training
    assert result.report["steps"] >= 4
    assert "steady" in result.report["stopped"]
    assert f"for the first {result.report['steps']} optimizer steps only" in result.verdict


def test_the_plot_is_drawn_although_the_script_was_stopped(training):
    result, folder = training
    assert f"written to {folder / 'memory.html'}" in result.errors
    assert (folder / "memory.html").stat().st_size > 20_000
    assert sorted(path.name for path in folder.glob("*.html")) == ["memory.html"]


def test_steps_overrides_that(fit):
    assert fit(TRAINING, "--steps", "9").report["steps"] == 9


def test_running_out_carries_on_to_say_how_much_is_needed(fit):
    result = fit(
        """
        assert torch.cuda.get_device_properties(0).total_memory < 16 * 2**30
        assert torch.cuda.mem_get_info()[0] < 16 * 2**30 and torch.cuda.device_count() == 1
        kept = [torch.zeros(2**30, device="cuda") for _ in range(5)]
        kept += [torch.ones(2**30, device="cuda") for _ in range(3)]
        """,
        gpu="t4",
        status=1,
    )
    report = result.report
    assert (report["verdict"], report["peak_allocated"]) == ("does not fit", 32 * GIB)
    assert report["ran_out"]["line"].endswith("script.py:6")
    assert report["smallest_card"] == "a100-40gb"
    assert "It would run out at script.py:6, asking for 4.0 GiB." in result.out


def test_the_cache_is_emptied_where_the_card_would_empty_it(fit):
    code = """
        for size in range(6, 13):
            torch.empty(size * 2**28, device="cuda")
    """
    assert fit(code, gpu="t4").report["peak_reserved"] <= 14 * GIB


FRAGMENTS = """
    torch.empty(10 * 2**28, device="cuda")
    pinning = torch.empty(2**28, device="cuda")
    torch.empty(10 * 2**28, device="cuda")
"""


def test_gaps_in_the_cache_count(fit):
    assert fit(FRAGMENTS, gpu="t4", status=1).report["peak_reserved"] == 20 * GIB


@pytest.mark.parametrize(
    "setting",
    [
        {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
        {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
        {"PYTORCH_ALLOC_CONF": "max_split_size_mb:512"},
    ],
)
def test_the_allocators_settings_close_them(fit, setting):
    assert fit(FRAGMENTS, gpu="t4", env=setting).report["peak_reserved"] < 11.1 * GIB


def test_the_fullest_device_decides(fit):
    code = "kept = [torch.empty(2**28 << i, device=i) for i in range(2)]"
    report = fit(code, "--devices", "2").report
    assert (report["device"], report["peak_allocated"]) == (1, 2 * GIB)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("torch.ones(3)", "without using the GPU"),
        ("x = torch.ones(999, 9999, device='cuda'); x - x.T", "status 1"),
        ("torch.ones(999, 9999, device='cuda') - torch.ones(999, 9999)", "status 1"),
    ],
)
def test_a_script_that_fails_or_uses_no_device_has_no_verdict(fit, code, reason):
    assert reason in fit(code, status=2).report["reason"]


def test_search_finds_the_largest_value_that_fits(fit):
    code = "torch.empty(int(sys.argv[1].split('=')[1]) * 2**30, device='cuda')"
    result = fit(code, "--search", "B=2..5", gpu="t4", arguments=["--batch={B}"])
    assert result.report["search"] == {"name": "B", "largest": 3}
    assert result.report["peak_allocated"] == 12 * GIB


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("script.py", "name a card"),
        ("--gpu h1000 script.py", "h100"),
        ("--gpu t4 --search B=9..1 script.py {B}", "NAME=LOW..HIGH"),
        ("--gpu t4 --search B=1..9 script.py", "needs {B}"),
        ("--gpu t4 --json script.py", "got the script"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(python, tmp_path, options, message):
    (tmp_path / "script.py").write_text("print('ran')")
    done = python("-m", "openreg", "fit", *options.split(), cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
