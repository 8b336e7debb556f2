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


WORK = """
import _thread, concurrent.futures, multiprocessing, subprocess, sys, threading, time, torch

def work(done=None):
    x = torch.rand(3, 3).to("openreg")
    x @ x.T
    if done:
        done.set()

def work_with_no_other_thread():
    if not hasattr(time, "has_parked"):
        time.has_parked = threading.Event()
        time.sleep = lambda seconds: (time.has_parked.set(), threading.Event().wait())
        time.has_parked.wait()
    work()

class Tagged(torch.nn.Parameter):
    pass

class Opaque(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *arguments):
        return super().__torch_dispatch__(*arguments)

def in_child(method, target):
    with multiprocessing.get_context(method).Pool(1) as pool:
        pool.apply(target)

if __name__ == "__main__":
    {}
    torch.ones(2, device="openreg").sin()
"""


@pytest.mark.parametrize(
    "start",
    [
        "threading.Timer(0, work).start()",
        "concurrent.futures.ThreadPoolExecutor().submit(work)",
        "_thread.start_new_thread(work, (done := threading.Event(),)); done.wait()",
        "torch.nn.LazyLinear(3, bias=False).to('openreg')(torch.ones(3, 3, device='openreg'))",
        "x = Tagged(torch.rand(3, 3).to('openreg')); x @ x.data.T",
    ],
)
def test_it_sees_threads_lazy_modules_and_subclasses(tmp_path, start):
    (tmp_path / "train.py").write_text(WORK.format(start))
    result = run(tmp_path, *COMMAND, "--import", "wrong_kernels", "train.py", wrong="mm")
    assert (result.returncode, "aten.mm.default differs" in result.stderr) == (1, True), (
        result.stderr
    )
    assert "failed" not in result.stderr


@pytest.mark.parametrize(
    ("start", "unseen"),
    [
        ("in_child('fork', work)", "a child process"),
        ("in_child('spawn', work)", "a child process"),
        ("in_child('spawn', work_with_no_other_thread)", "a child process"),
        (
            "subprocess.run([sys.executable, '-c', 'import openreg, train; train.work()'])",
            "a child",
        ),
        ("torch.ones(2, device='openreg').as_subclass(Opaque).cos()", "aten.cos"),
        (
            "torch.quantize_per_tensor(torch.ones(2, device='openreg'), 1, 0, torch.qint8)",
            "quantize",
        ),
        ("in_child('spawn', torch.get_num_threads)", None),
    ],
)
def test_work_that_it_could_not_see_leaves_no_verdict(tmp_path, start, unseen):
    (tmp_path / "train.py").write_text(WORK.format(start).replace("torch\n", "torch, openreg\n", 1))
    result = run(tmp_path, *COMMAND, "train.py")
    assert result.returncode == (2 if unseen else 0), result.stderr
    assert (unseen or "calls agree with the CPU") in result.stderr


def test_a_triton_kernel_that_the_program_launches_is_named_as_unseen(tmp_path):
    (tmp_path / "train.py").write_text(
        "import torch, triton, triton.language as tl\n"
        "@triton.jit\n"
        "def put(x):\n"
        "    tl.store(x, 2)\n"
        "put[(1,)](torch.ones(1, device='openreg'))\n"
    )
    result = run(tmp_path, *COMMAND, "train.py")
    assert (result.returncode, "the Triton kernel put" in result.stderr) == (2, True), result.stderr
