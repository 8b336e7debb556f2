"""CUDA mode agrees with torch's own CUDA backend, call by call. See docs/reference.md."""

import re
from pathlib import Path

import pytest
from recorder.recording import load
from recorder.sweeps import SWEEPS

RECORDER = Path(__file__).parents[3] / "tools" / "recorder"
KNOWN = Path(__file__).with_name("known")
OF_CALLS = [kind for kind in SWEEPS if kind != "models"]
# The least share of the decided calls that must agree, with the known differences counted.
FLOORS = {
    "runs": 99.9,
    "refuses": 99,
    "dtypes and shapes": 99.9,
    "strides": 99.9,
    "waits": 99.9,
    "peak bytes": 98,
}


@pytest.fixture
def compare(python, record_both):
    """Fails for an unlisted difference. Gives the percentage that agrees, by aspect."""

    def run(card, kinds, *options, lists=("all",), strict=False):
        paths = record_both(card, *(f"--only={kind}" for kind in kinds), *options)
        for recording in map(load, paths):
            assert all(recording.outcomes.get(kind) for kind in kinds), recording.skipped
        files = [KNOWN / f"{name}.txt" for name in lists]
        flags = [f"--expected={each}" for each in files] + ["--strict"] * strict
        report = python(RECORDER, "compare", *paths, *flags).stdout
        print(report)
        rows = re.findall(r"^(\D+?) +[\d,]+ +[\d,]+ +([\d.]+)%$", report, re.MULTILINE)
        return {aspect: float(share) for aspect, share in rows}

    return run


@pytest.mark.parametrize(
    ("card", "kinds", "share"),
    [
        ("a100", ["operators", "operator_forms", "operator_errors"], 0.03),
        ("t4", ["attention_calls", "cuda_calls", "modules", "sparse"], 0.3),
        ("h100", ["attention_calls", "cuda_calls", "foreach", "optimizers", "sizes"], 0.3),
    ],
    ids=["a100", "t4", "h100"],
)
def test_a_share_of_the_calls_agrees(compare, card, kinds, share):
    assert compare(card, kinds, f"--share={share}", lists=("all", card))["runs"] > 99


@pytest.mark.full
@pytest.mark.parametrize("card", ["t4", "a100", "h100"])
def test_every_call_agrees(compare, card):
    shares = compare(card, OF_CALLS, lists=("all", card), strict=True)
    assert {aspect: shares[aspect] for aspect in FLOORS if shares[aspect] < FLOORS[aspect]} == {}


def test_some_models_take_as_much_memory(compare):
    some = r"--match=\.(resnet50|bert|UNet2DModel)$"
    assert compare("a100", ["models"], some, lists=("models",))["growth"] == 100


@pytest.mark.full
def test_every_model_takes_as_much_memory(compare):
    assert compare("a100", ["models"], lists=("models",), strict=True)["growth"] == 100


@pytest.mark.full
def test_the_tables_of_dtypes_are_current(on_reference):
    result = on_reference("a100", "-m", "idle_cuda.dtype_tables", "--check", check=False)
    assert result.returncode == 0, result.stdout + result.stderr
