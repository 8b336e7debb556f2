"""The command, on openreg itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = ["-c", "from openreg_tools.cli import main; main()", "compare", "--device", "openreg"]
SCRIPT = """\
import sys
import torch

x = torch.linspace(-2, 2, 12).view(3, 4).to("openreg").requires_grad_()
for _ in range(3):
    y = torch.nn.functional.silu(x)
    z = x @ y.T
    (z.sum() * 1e-9).backward()
print(sys.argv[1:], __name__)
"""


def run(folder, *arguments, wrong=""):
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": path, "WRONG_KERNEL": wrong}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)


def test_findings_come_in_order_each_with_its_line_and_a_script_that_shows_it(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    options = "--import", "wrong_kernels", "--json", "r.json", "train.py", "--json", "mine"
    result = run(tmp_path, *COMMAND, *options, wrong="mm silu_backward")
    assert (result.returncode, result.stdout) == (1, "['--json', 'mine'] __main__\n"), result.stderr
    product, gradient = json.loads((tmp_path / "r.json").read_text())["findings"]
    assert (product["operator"], product["line"]) == ("aten.mm.default", "train.py:7")
    assert product["arguments"]["mat2"] == "float32[4, 3], strides [1, 4], on openreg:0"
    assert (gradient["line"], gradient["backward_of"]) == ("train.py:6", "SiluBackward0")
    assert gradient["calls"] == 3
    assert gradient["error"] in result.stderr

    shown = run(tmp_path, product["script"], wrong="mm")
    assert "Tensor-likes are not close" in shown.stderr
    mended = run(tmp_path, product["script"])
    assert (mended.returncode, mended.stderr) == (0, "")


@pytest.mark.full
@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        (SCRIPT, 0, "calls agree with the CPU"),
        (SCRIPT + "sys.exit(1)", 2, "the program failed"),
        ("import torch; torch.ones(2).sin()", 2, "nothing was compared"),
    ],
    ids=["clean", "failing", "on-the-cpu"],
)
def test_the_status_without_findings(tmp_path, source, status, message):
    (tmp_path / "train.py").write_text(source)
    result = run(tmp_path, *COMMAND, "-m", "train")
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr
    assert not (tmp_path / "openreg-compare").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "there is no script missing.py"),
        (["--json", "train.py", "train.py"], "but got the script"),
        (["--rtol", "-1", "train.py"], "expected a number"),
        ([], "give a script"),
    ],
)
def test_a_bad_option_is_refused(tmp_path, arguments, message):
    (tmp_path / "train.py").write_text(SCRIPT)
    result = run(tmp_path, *COMMAND, *arguments)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
