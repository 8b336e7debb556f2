"""run.py, on small made-up suites. They do not import torch, so each run takes about a second."""

import json
import textwrap
from pathlib import Path

import pytest
import yaml

RUN = Path(__file__).with_name("run.py")

TESTS = """
    import os
    import pytest

    def test_good():
        assert 1 + 1 == 2

    class TestGroup:
        @pytest.mark.parametrize("text", ["a b", "c"])
        def test_bad(self, text):
            assert text == "c"

    @pytest.mark.skipif("SKIP" in os.environ, reason="it was asked to")
    def test_shy():
        assert 2 + 2 == 4

    @pytest.mark.xfail
    def test_known():
        assert 1 + 1 == 3
    """
FAILURES = "*/test_a.py/TestGroup/test_bad[a b]: It is not c.\n"


class MadeUp:
    """A suite's folder, and a checkout with one file of tests."""

    def __init__(self, root, python):
        self.folder = root / "suite"
        self.checkout = root / "checkout"
        self._report = root / "report.json"
        self._python = python
        self.folder.mkdir()
        (self.checkout / "tests").mkdir(parents=True)
        self.configure()
        self.write_tests(TESTS)

    def configure(self, **settings):
        defaults = {
            "title": "Toy",
            "version": "1.0",
            "origin": "the archive toy-1.0",
            "scope": "All.",
            "sources": ["tests"],
            "tests": ["tests"],
        }
        (self.folder / "suite.yaml").write_text(yaml.safe_dump(defaults | settings))

    def write_tests(self, code, name="test_a.py"):
        (self.checkout / "tests" / name).write_text(textwrap.dedent(code))

    def expect(self, text):
        (self.folder / "failures.txt").write_text(text)

    def run(self, *options, status, env=None):
        arguments = [RUN, self.folder, self.checkout, "--report", self._report, *options]
        result = self._python(*arguments, env=env, check=False)
        output = result.stdout + result.stderr
        assert result.returncode == status, output
        return output

    def statuses(self):
        rows = json.loads(self._report.read_text())
        return {row["node_id"].rpartition("::")[2]: row["status"] for row in rows}

    def counts(self):
        return json.loads((self.folder / "recorded.json").read_text())["counts"]


@pytest.fixture
def suite(tmp_path, python):
    return MadeUp(tmp_path, python)


@pytest.fixture
def recorded(suite):
    suite.expect(FAILURES)
    suite.run("--record", status=0)
    return suite


def test_a_run_that_repeats_the_record_passes(recorded):
    assert recorded.counts() == {"tests": 5, "passed": 3, "failed": 1, "skipped": 1, "not_run": 0}
    output = recorded.run(status=0)
    assert "1  It is not c." in output
    assert "PARTIAL" not in output


def test_a_suite_without_counts_cannot_pass(suite):
    suite.expect(FAILURES)
    assert "NO COUNTS" in suite.run(status=1)


def test_a_new_failure_fails_the_run_and_is_not_recorded(suite):
    output = suite.run("--record", status=1)
    assert "NEW FAILURE (wrong) tests/test_a.py::TestGroup::test_bad[a b]" in output
    assert "assert 'a b' == 'c'" in output
    assert not (suite.folder / "recorded.json").exists()


def test_a_failure_of_another_kind_is_new(suite):
    suite.expect("*/test_bad[a b] (crashed): It dies.")
    assert "NEW FAILURE (wrong)" in suite.run("--record", status=1)


def test_an_unexpected_pass_fails_the_run(suite):
    suite.expect("*/test_bad: Every case fails.")
    output = suite.run("--record", status=1)
    assert "UNEXPECTED PASS tests/test_a.py::TestGroup::test_bad[c]" in output
    assert "Problems: 1" in output


def test_entries_that_match_nothing_fail_the_run(suite):
    suite.expect(FAILURES + "*/test_gone: It was renamed.\n*/test_known: It skips itself.")
    (suite.folder / "not-run.txt").write_text("*/test_goo: A part of a name.")
    output = suite.run("--record", status=1)
    assert "failures.txt:2: */test_gone matches no test" in output
    assert "failures.txt:3: */test_known matches no test that ran" in output
    assert "not-run.txt:1: */test_goo matches no test" in output
    assert "Problems: 3" in output


def test_a_test_that_starts_to_skip_fails_the_run_until_it_is_recorded(recorded):
    output = recorded.run(status=1, env={"SKIP": "1"})
    assert "WRONG COUNTS" in output
    assert "5 tests: 2 passed, 1 failed, 2 skipped themselves" in output
    recorded.run("--record", status=0, env={"SKIP": "1"})
    assert recorded.counts()["skipped"] == 2


def test_a_crash_or_a_hang_fails_one_test_and_loses_no_other(suite):
    suite.configure(timeout=3)
    suite.write_tests("""
        import ctypes, os, signal

        def test_first():
            assert os.getpid()

        def test_crash():
            os.kill(os.getpid(), signal.SIGKILL)

        def test_hang():
            ctypes.PyDLL(None).sleep(100)  # It keeps the GIL.

        def test_last():
            assert os.getpid()
        """)
    assert "Problems: 2" in suite.run("--record", status=1)
    assert suite.statuses() == {
        "test_first": "passed",
        "test_crash": "crashed",
        "test_hang": "timed-out",
        "test_last": "passed",
    }


def test_a_crash_during_collection_ends_the_run(suite):
    suite.write_tests("import os; os._exit(1)")
    assert "pytest did not finish" in suite.run(status=2)


def test_a_test_that_is_never_reported_fails_the_run_even_if_listed(suite):
    suite.expect(FAILURES + "*/test_good: It is swallowed.")
    swallow = "def pytest_runtest_protocol(item): return item.name == 'test_good' or None"
    suite.write_tests(swallow, name="conftest.py")
    assert "NEW FAILURE (lost) tests/test_a.py::test_good" in suite.run("--record", status=1)


def test_failures_outside_a_tests_body_count(suite):
    suite.write_tests("import a_missing_package", name="test_b.py")
    suite.write_tests("""
        import pytest

        @pytest.fixture
        def broken():
            yield 1
            raise NotImplementedError("in teardown")

        def test_fixture(broken):
            assert broken == 1

        def test_failing_subtest(subtests):
            with subtests.test():
                assert False

        def test_skipping_subtest(subtests):
            with subtests.test():
                pytest.skip()
            assert subtests
        """)
    suite.run("--record", status=1)
    assert suite.statuses() == {
        "tests/test_b.py": "wrong",
        "test_fixture": "not-implemented",
        "test_failing_subtest": "wrong",
        "test_skipping_subtest": "passed",
    }


def test_a_partial_run_says_so_and_cannot_be_recorded(recorded):
    assert "PARTIAL" in recorded.run("-k", "good", status=0)
    assert "NOTHING RAN" in recorded.run("-k", "misspelt", status=1)
    assert "not allowed with" in recorded.run("-k", "good", "--record", status=2)


def test_another_version_is_refused_until_the_suite_names_it(recorded):
    recorded.write_tests(TESTS + "# Version 2.")
    output = recorded.run("--record", status=2)
    assert f"{recorded.checkout} is not Toy 1.0, or it has been edited" in output
    assert "Use the archive toy-1.0." in output
    recorded.configure(version="2.0")
    assert "Toy 2.0, 5 tests" in recorded.run("--record", status=0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sources": ["src"]}, "is not Toy 1.0: it has no src"),
        ({"packages": ["a-missing-package"]}, "a-missing-package is not installed"),
        ({"packages": ["pytest<1"]}, "pytest<1 is needed, but"),
        ({"timeuot": 1}, "'timeuot'"),
    ],
)
def test_what_cannot_run_is_explained(suite, settings, message):
    suite.configure(**settings)
    assert message in suite.run(status=2)


def test_tests_that_are_left_out_stay_in_the_count(suite):
    suite.configure(
        only={"patterns": ["*_gpu"], "reason": "It is for the CPU."},
        out_of_memory_is_not_run=True,
    )
    (suite.folder / "not-run.txt").write_text(
        "*/test_slow_gpu: Too slow.\n*/test_b.py: No package."
    )
    suite.write_tests("import a_missing_package", name="test_b.py")
    suite.write_tests("def pytest_collection_modifyitems(items): items.pop()", name="conftest.py")
    suite.write_tests("""
        class OutOfMemoryError(RuntimeError): ...

        def test_cpu(): assert False
        def test_slow_gpu(): assert False
        def test_large_gpu(): raise OutOfMemoryError("1 TiB")
        def test_small_gpu(): assert 1 + 1 == 2
        def test_dropped_gpu(): assert False
        """)
    output = suite.run("--record", status=0)
    assert suite.counts() == {"tests": 6, "passed": 1, "failed": 0, "skipped": 0, "not_run": 5}
    for reason in ("It is for the CPU.", "Too slow.", "No package.", "It needs more device memory"):
        assert f"1  {reason}" in output


def test_a_test_that_ran_out_of_memory_leaves_the_next_one_all_of_it(suite):
    suite.configure(out_of_memory_is_not_run=True)
    suite.write_tests("""
        import gc, weakref

        class OutOfMemoryError(RuntimeError): ...
        class Tensor: ...

        alive = weakref.WeakSet()
        gc.disable()

        def test_large():
            tensor = Tensor()
            tensor.cycle = tensor
            alive.add(tensor)
            raise OutOfMemoryError("1 TiB")

        def test_next():
            assert not alive
        """)
    suite.run("--record", status=0)
    assert suite.statuses() == {"test_large": "not-run", "test_next": "passed"}


def test_a_sample_caps_each_function_and_depends_only_on_its_seed(suite):
    suite.write_tests("""
        import pytest

        @pytest.mark.parametrize("n", range(50))
        def test_many(n):
            assert n < 50

        @pytest.mark.parametrize("n", range(2))
        def test_few(n):
            assert n < 2
        """)

    def sample(seed, *options):
        suite.configure(sample={"cases": 3, "seed": seed})
        suite.run(*options, status=0)
        return {name for name, status in suite.statuses().items() if status == "passed"}

    first = sample(0, "--record")
    assert suite.counts() == {"tests": 52, "passed": 5, "failed": 0, "skipped": 0, "not_run": 47}
    assert sample(0, "-k", "many") == first - {"test_few[0]", "test_few[1]"}
    assert sample(1) != first


def test_the_tests_get_the_suites_settings_and_not_the_shells(suite):
    suite.configure(
        environment={"OPENREG_MEMORY": "1GiB"}, arguments=["--flag"], python_path=["src"]
    )
    (suite.checkout / "src").mkdir()
    (suite.checkout / "src" / "toy.py").write_text("NAME = 'toy'")
    (suite.folder / "shim.py").write_text(
        "def pytest_addoption(parser): parser.addoption('--flag', action='store_true')"
    )
    suite.write_tests("""
        import os, toy

        def test_settings(pytestconfig):
            assert toy.NAME == "toy"
            assert pytestconfig.option.flag
            assert os.environ["OPENREG_MEMORY"] == "1GiB"
            assert "OPENREG_DEVICE_COUNT" not in os.environ
        """)
    suite.run("--record", status=0, env={"OPENREG_DEVICE_COUNT": "7", "PYTEST_ADDOPTS": "-k none"})
    assert suite.statuses() == {"test_settings": "passed"}
