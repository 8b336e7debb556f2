"""Starting pytest with torch is slow, so each run covers many promises."""

import re

import pytest

CONFTEST = """
import torch
assert torch.cuda.is_available()
"""

TESTS = """
import os, unittest
import pytest, torch, openreg

kept = []

def race():
    x = torch.ones(4, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x + 1

@pytest.fixture(scope="module")
def shared():
    return torch.ones(4, device="cuda")

@pytest.fixture
def model():
    return torch.nn.Linear(2, 2).cuda()

@pytest.fixture
def racy_fixture():
    race()

@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_only(openreg_device, shared, model):
    assert openreg_device == shared.device == torch.device("cuda:0")
    model(shared[:2]).sum().backward()

def test_race():
    race()

def test_after_a_race(shared):
    shared + 1

def test_swallowed():
    try:
        torch.empty(4, device="cuda") + 1
    except RuntimeError:
        pytest.skip("hidden")

def test_in_a_fixture(racy_fixture):
    pass

def test_leak():
    kept.append(torch.ones(4, device="cuda"))

def test_failure_is_no_leak():
    x = torch.ones(4, device="cuda")
    assert not x.is_cuda

@pytest.mark.no_openreg("sanitize", "leaks")
def test_opted_out():
    race()
    kept.append(torch.ones(4, device="cuda"))

@pytest.mark.no_openreg
def test_opted_out_of_all(openreg_device):
    assert openreg_device.type == "openreg"

@pytest.mark.no_openreg("typo")
def test_bad_marker():
    pass

class TestUnit(unittest.TestCase):
    def setUp(self):
        self.x = torch.ones(4, device="cuda")

    def test_attributes_are_no_leak(self):
        assert self.x.is_cuda

    def test_unit_race(self):
        race()

class TestAsync(unittest.IsolatedAsyncioTestCase):
    async def test_keeps_what_its_destructor_reads(self):
        self.x = torch.ones(4, device="cuda")
"""


@pytest.fixture
def run_pytest(python, tmp_path):
    def run(files, *arguments):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        plugins = ["-p", "openreg_tools.pytest_plugin", "-p", "xdist.plugin"]
        command = ["-m", "pytest", "--strict-markers", "-rA", *plugins, *arguments]
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return python(*command, cwd=tmp_path, env=env, check=False, timeout=300)

    return run


def test_without_a_flag_it_imports_nothing_and_says_nothing(run_pytest):
    tests = """
import sys, pytest

@pytest.mark.no_openreg
def test_imports():
    assert not {"torch", "openreg"} & set(sys.modules)
"""
    result = run_pytest({"test_it.py": tests})
    assert result.returncode == 0, result.stdout
    assert "findings" not in result.stdout


@pytest.mark.parametrize("workers", ["0", "1"])
def test_each_finding_fails_its_own_test(run_pytest, workers):
    flags = ["--openreg-as-cuda", "--openreg-sanitize", "--openreg-leaks"]
    result = run_pytest({"conftest.py": CONFTEST, "test_it.py": TESTS}, *flags, "-n", workers)
    lines = re.findall(r"^(PASSED|FAILED|ERROR) test_it.py\S*::(\w+)", result.stdout, re.MULTILINE)
    assert {name: outcome for outcome, name in lines} == {
        "test_gpu_only": "PASSED",
        "test_race": "FAILED",
        "test_after_a_race": "PASSED",
        "test_swallowed": "FAILED",
        "test_in_a_fixture": "ERROR",
        "test_leak": "ERROR",
        "test_failure_is_no_leak": "FAILED",
        "test_opted_out": "PASSED",
        "test_opted_out_of_all": "PASSED",
        "test_bad_marker": "ERROR",
        "test_attributes_are_no_leak": "PASSED",
        "test_unit_race": "FAILED",
        "test_keeps_what_its_destructor_reads": "PASSED",
    }, result.stdout + result.stderr
    assert "__del__" not in result.stdout + result.stderr
    summary = result.stdout.partition("openreg findings")[2].split("\n=")[0].splitlines()[1:]
    assert summary == [
        "leak: 1",
        "  test_it.py::test_leak",
        "stream-race: 3",
        "  test_it.py::TestUnit::test_unit_race",
        "  test_it.py::test_in_a_fixture",
        "  test_it.py::test_race",
        "uninitialized-read: 1",
        "  test_it.py::test_swallowed",
    ]


HIDDEN = """
import logging, os, unittest
import pytest, torch, openreg

kept = []

def tensor():
    return torch.ones(1000, device="openreg")

def race():
    x = tensor()
    with torch.openreg.Stream():
        x + 1

def test_failure():
    x = tensor()
    assert x.is_cpu

def test_leak_after_a_failure():
    kept.append(tensor())

class TestScope:
    @pytest.fixture(scope="class")
    def state(self):
        return [tensor(), tensor()]

    def test_replacing_is_no_leak(self, state):
        state[0] = state[0] + 1

    def test_leak_in_the_last(self, state):
        kept.append(tensor())

@pytest.mark.xfail
def test_race_under_xfail():
    race()

@pytest.mark.xfail
def test_leak_under_xfail():
    kept.append(tensor())

@pytest.mark.xfail
def test_plain_xfail():
    assert tensor().is_cpu

@pytest.mark.xfail(raises=openreg.HazardError)
def test_expected_race():
    race()

class TestUnit(unittest.TestCase):
    def test_race_before_a_skip(self):
        try:
            race()
        except RuntimeError:
            self.skipTest("hidden")

    @unittest.expectedFailure
    def test_race_as_an_expected_failure(self):
        race()

    def test_plain_skip(self):
        self.skipTest("fine")

def test_logging_is_no_leak():
    logging.warning("%s", tensor())

def test_settings_for_libraries_and_children():
    assert (os.environ["USE_HUB_KERNELS"], os.environ["OPENREG_AUTOLOAD"]) == ("0", "1")
"""


def test_neither_pytest_nor_other_tests_hide_a_finding(run_pytest):
    old_pytest = "import pytest; vars(pytest).pop('TerminalReporter', None)"  # As before 8.4.
    flags = ["-p", "old_pytest", "--openreg-sanitize", "--openreg-leaks", "-v"]
    result = run_pytest({"old_pytest.py": old_pytest, "test_it.py": HIDDEN}, *flags)
    lines = re.findall(r"^test_it.py\S*::(\w+) ([A-Z]+)", result.stdout, re.MULTILINE)
    assert dict(lines) == {
        "test_failure": "FAILED",
        "test_leak_after_a_failure": "ERROR",
        "test_replacing_is_no_leak": "PASSED",
        "test_leak_in_the_last": "ERROR",
        "test_race_under_xfail": "FAILED",
        "test_leak_under_xfail": "ERROR",
        "test_plain_xfail": "XFAIL",
        "test_expected_race": "XFAIL",
        "test_race_before_a_skip": "FAILED",
        "test_race_as_an_expected_failure": "FAILED",
        "test_plain_skip": "SKIPPED",
        "test_logging_is_no_leak": "PASSED",
        "test_settings_for_libraries_and_children": "PASSED",
    }, result.stdout + result.stderr


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="needs pytest 9")
def test_a_skipped_subtest_hides_no_leak_and_an_exit_is_clean(run_pytest):
    tests = """
import pytest, torch
kept = []

def test_leak(subtests):
    kept.append(torch.ones(1, device="openreg"))
    with subtests.test():
        pytest.skip()

def test_exit():
    pytest.exit("stop", returncode=0)
"""
    result = run_pytest({"test_it.py": tests}, "--openreg-leaks")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "leak: 1" in result.stdout
