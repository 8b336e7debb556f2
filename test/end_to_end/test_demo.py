import re
from pathlib import Path

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_without_a_network_the_demo_says_so_and_runs_the_rest(run_python, tmp_path):
    nothing_cached = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    output = run_python(DEMO.read_text(), env=nothing_cached).stdout
    assert "could not be downloaded" in output
    assert float(re.search(r"Accuracy on new images: ([\d.]+)%", output)[1]) > 90
    assert "Expected all tensors to be on the same device" in output
