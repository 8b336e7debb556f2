"""`openreg compare` passes a generated backend, and names each wrong kernel planted in it."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

FOLDER = Path(__file__).parents[1] / "compare"
ATTENTION = "_scaled_dot_product_fused_attention_overrideable"
FORWARD = ["mm", "silu", "rsqrt", "cos", "mean.dim", ATTENTION, "addcdiv_"]
BACKWARD = [
    "silu_backward",
    "_log_softmax_backward_data",
    "embedding_dense_backward",
    f"{ATTENTION}_backward",
]


def compare(backend, tmp_path, kernel):
    pytest.importorskip("transformers")
    options = "--device", "acme", "--import", "acme", "--import", "wrong_kernels"
    files = "--out", tmp_path, "--json", tmp_path / "r.json", FOLDER / "train_llama.py"
    env = {"WRONG_KERNEL": kernel, "PYTHONPATH": f"{backend.env['PYTHONPATH']}:{FOLDER}"}
    result = backend.openreg("compare", *options, *files, check=False, **env)
    assert (tmp_path / "r.json").exists(), result.stderr
    return result, json.loads((tmp_path / "r.json").read_text())


def test_a_new_backend_agrees(acme, tmp_path):
    result, report = compare(acme, tmp_path, "")
    assert (result.returncode, report["findings"], report["unchecked"]) == (0, [], {})
    assert report["compared"] > 300


@pytest.mark.parametrize("kernel", FORWARD + BACKWARD)
def test_a_wrong_kernel_is_named_first(acme, tmp_path, kernel):
    result, report = compare(acme, tmp_path, kernel)
    first = report["findings"][0]
    assert (result.returncode, first["operator"].removesuffix(".default")) == (1, f"aten.{kernel}")
    assert "train_llama.py:" in first["line"]
    assert (first["backward_of"] is not None) == (kernel in BACKWARD)
