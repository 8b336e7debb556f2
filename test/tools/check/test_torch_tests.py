"""`--torch-tests`, on a small checkout in PyTorch's style."""

import json
import os
import signal
import sys
from xml.etree import ElementTree

import pytest
import torch
from openreg_tools.check import expected
from openreg_tools.check.names import Check
from openreg_tools.check.results import Row, Status
from openreg_tools.check.torch_tests.checkout import Checkout
from openreg_tools.check.torch_tests.journal import Journal

HEADER = """
import gc, os, threading, unittest
import torch
from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
from torch.testing._internal.common_utils import IS_CI, TestCase, run_tests
"""
FOOTER = """
instantiate_device_type_tests(TestIt, globals())
if __name__ == "__main__":
    run_tests()
"""
KINDS = """
class TestHost(TestCase):
    def test_is_not_for_a_device(self):
        self.fail()

class TestIt(TestCase):
    @dtypes(torch.float32, torch.int64)
    def test_adds(self, device, dtype):
        self.assertEqual((torch.ones(2, device=device, dtype=dtype) + 1).device.type, "openreg")
    def test_fails_in_a_subtest(self, device):
        with self.subTest():
            gc.disable()
            held = torch.ones((), device=device)
            self.assertEqual(held, 2)
    def test_gets_back_its_memory(self, device):
        self.assertEqual(torch.accelerator.memory_allocated(), 0)
    def test_is_outside_pytorchs_ci(self, device):
        self.assertFalse(IS_CI)
    def test_is_missing(self, device):
        raise NotImplementedError("no kernel")
    def test_is_skipped(self, device):
        self.skipTest("not today")
    def test_z_crashes(self, device):
        os.abort()
    def test_z_hangs(self, device):
        threading.Event().wait()
"""
PAUSING = """
class TestIt(TestCase):
    def test_a(self, device):
        print("a", file=open("ran", "a"), flush=True)
    def test_b(self, device):
        if os.path.exists("pause"):
            open("pause", "w").close()
            threading.Event().wait()
"""
COMMAND = "--device", "openreg", "--torch-tests", "pytorch", "--json", "r.json"


def write(folder, version=torch.__version__, **files):
    for name, body in files.items():
        path = folder / "pytorch" / "test" / f"{name.replace('__', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(HEADER + body + FOOTER)
    (folder / "pytorch" / "version.txt").write_text(f"{version}\r\n")


def rows_of(folder):
    rows = json.loads((folder / "r.json").read_text())["checks"]
    return {row["name"].rpartition(".test_")[2].removesuffix("]"): row for row in rows}


def test_each_outcome_is_a_row_and_a_crash_or_a_hang_is_one(run, tmp_path):
    write(tmp_path, "1.13.0a0", nn__test_kinds=KINDS, test_broken="import missing_helper")
    (tmp_path / "expected.txt").write_text("torch/nn.test_kinds[*.test_is_missing_*]: Later.\n")
    options = "--timeout", "5", "--expected", "expected.txt", "--junit", "r.xml"
    result = run(tmp_path, *COMMAND, *options, CI="true")
    assert result.returncode == 1
    assert f"is version 1.13.0a0, but torch {torch.__version__} is installed" in result.stderr
    rows = rows_of(tmp_path)
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "adds_openreg_float32": "passed",
        "adds_openreg_int64": "passed",
        "fails_in_a_subtest_openreg": "wrong",
        "gets_back_its_memory_openreg": "passed",
        "is_missing_openreg": "expected-failure",
        "is_outside_pytorchs_ci_openreg": "passed",
        "is_skipped_openreg": "skipped",
        "z_crashes_openreg": "crashed",
        "z_hangs_openreg": "timed-out",
        "torch/test_broken": "wrong",
    }
    assert "missing_helper" in rows["torch/test_broken"]["message"]
    totals = ElementTree.parse(tmp_path / "r.xml").getroot().attrib
    counts = [int(totals[each]) for each in ("tests", "failures", "errors", "skipped")]
    assert counts == [10, 2, 2, 2]
    assert not list(tmp_path.glob(".openreg-check-*"))

    (tmp_path / "show.py").write_text(rows["fails_in_a_subtest_openreg"]["script"])
    shown = run(tmp_path, "show.py", program=[sys.executable], CI="true")
    assert ("Ran 1 test" in shown.stderr, "Scalars are not" in shown.stderr) == (True, True), (
        shown.stderr
    )


def test_an_interrupted_run_resumes(launch, run, tmp_path):
    write(tmp_path, test_pausing=PAUSING, test_other="raise SystemExit")
    command = *COMMAND, "--jobs", "1", "--only", "test_pausing.py"
    os.mkfifo(tmp_path / "pause")
    with launch(tmp_path, *command) as process:
        (tmp_path / "pause").read_text()
        process.send_signal(signal.SIGINT)
    (tmp_path / "pause").unlink()
    result = run(tmp_path, *command)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Resuming after 1 checks" in result.stdout
    assert ((tmp_path / "ran").read_text(), len(rows_of(tmp_path))) == ("a\n", 2)


def test_shards_have_each_test_once(run, tmp_path):
    write(tmp_path, test_pausing=PAUSING)
    names = []
    for shard in ("1/2", " 2 / 2"):
        assert run(tmp_path, *COMMAND, "--shard", shard).returncode == 0
        names += rows_of(tmp_path)
    assert names == ["a_openreg", "b_openreg"]


def check(file, test="TestIt.test_a"):
    return Check("torch", file, (test,), quick=False, step="testing")


def test_a_journal_survives_a_cut_line_but_not_a_change_of_the_backend(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (library := tmp_path / "backend.so").touch()
    rows = [
        Row(check("test_a"), Status.WRONG, "message", "details", 1.5),
        Row(check("test_b"), Status.PASSED),
    ]
    checks = [row.check for row in rows]
    journal = Journal("command", [library])
    list(journal.record(rows))
    journal.path.write_bytes(journal.path.read_bytes()[:-3])
    assert list(journal.read(checks).values()) == rows[:1]
    list(journal.record(rows[1:]))
    assert list(journal.read(checks).values()) == rows
    assert Journal("another", [library]).read(checks) == {}
    os.utime(library, (0, 0))
    assert Journal("command", [library]).read(checks) == {}


@pytest.mark.parametrize(
    ("checks", "only", "lines"),
    [
        ([check("test_a")], [], [2, 3]),
        ([check("test_a")], ["torch/test_a"], [2]),
        ([Check("rng", "seeds", (), True, "rng")], [], [1]),
    ],
)
def test_one_file_of_expected_failures_serves_both_suites(tmp_path, checks, only, lines):
    path = tmp_path / "expected.txt"
    path.write_text("rng/gone: x\ntorch/test_a[*gone]: x\ntorch/test_b: x\ntorch/test_a: x\n")
    stale = expected.stale(expected.read(path), checks, only)
    assert [int(each.split(":")[1]) for each in stale] == lines


def test_what_a_checkout_is(tmp_path):
    with pytest.raises(ValueError, match="has no device-generic tests"):
        Checkout(tmp_path / "missing")
    write(tmp_path, "2.16.0a0", test_a="", nn__test_b="", distributed__test_c="")
    for folder in ("pytorch", "pytorch/test"):
        checkout = Checkout(tmp_path / folder)
        assert sorted(checkout.files) == ["nn.test_b", "test_a"]
        assert checkout.warning_for("2.16.1+cpu") is None
