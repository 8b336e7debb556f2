"""A dry run allocates what a computed one does, and what real GPUs did."""

import itertools
import json
from pathlib import Path

import pytest

HERE = Path(__file__).parent
full = pytest.mark.full


@pytest.mark.parametrize("count", [8, pytest.param(100, marks=full)])
def test_random_models_allocate_alike_dry_and_computed(python, count):
    def peaks(*command):
        done = python(
            "-m", "openreg", *command, "--gpu", "a100", HERE / "random_models.py", str(count)
        )
        lines = [line.split() for line in done.stdout.splitlines() if line.startswith("seed")]
        return [int(line[2]) for line in lines], [int(line[3]) for line in lines]

    allocated, reserved = peaks("fit", "--steps", "1000")
    computed = peaks("run")
    assert len(allocated) == count
    assert allocated == computed[0]
    # The CPU's kernels take scratch space from the cache, which can move a small segment.
    assert reserved == pytest.approx(computed[1], abs=2 * 2**20)


@pytest.fixture(scope="module")
def errors(python):
    """Of each program of a module in benchmarks/published, which credits the figures."""

    def measure(*arguments):
        code = f"import json, benchmarks.fit as f; print(json.dumps(f.figures(*{arguments})))"
        found = json.loads(python("-c", code, cwd=HERE.parents[2], timeout=600).stdout)
        groups = itertools.groupby(found, lambda each: each["program"])
        return {name: max(abs(each["error"]) for each in group) for name, group in groups}

    return measure


@pytest.mark.parametrize(
    ("card", "programs"),
    [
        ("a100", "cross_entropy linear_cross_entropy layer_norm swiglu geglu geglu_forward"),
        pytest.param("h100", "layer_norm split_swiglu kl_divergence total_variation", marks=full),
        pytest.param("b200", "group_norm jensen_shannon", marks=full),
        pytest.param("rtx3090", "sparsemax", marks=full),
    ],
)
def test_peaks_are_those_that_liger_kernel_published(errors, card, programs):
    found = errors("liger", card)
    assert {name: found[name] for name in programs.split() if found[name] > 0.005} == {}


@pytest.mark.parametrize("methods", ["lora", pytest.param("full dora ia3 loha", marks=full)])
def test_reserved_memory_is_that_of_pefts_fine_tunes(fit, methods):
    code = f"""
        sys.path.append({str(HERE.parents[2])!r})
        from benchmarks.published import adapters

        for name in {methods!r}.split():
            error = adapters.train(adapters.RESULTS[name]) / adapters.RESULTS[name].reserved - 1
            assert abs(error) < 0.05, (name, error)
    """
    assert fit(code, "--steps", "99", gpu="l40s").report["steps"] == 3 * len(methods.split())


@full
def test_reserved_memory_is_that_of_a_published_gpt(errors):
    assert errors("gpt", "a100")["gpt"] < 0.01
