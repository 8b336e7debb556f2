"""What the `--openreg-*` flags do. The plugin imports this only if one is given."""

import collections
import contextlib
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import pytest

import openreg
from _openreg_entry_points.autoload import REQUIRED
from openreg import _cuda_mode
from openreg._checks.sanitizer import take_findings


@dataclass
class _Test:
    flags: set[str]
    scope: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    leak_check: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    kinds: list[str] = field(default_factory=list)  # Of the findings not yet in a report.
    passed: bool = True


_TEST = pytest.StashKey[_Test]()


@contextlib.contextmanager
def _cuda_mode_for_children(enabled: bool) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv(_cuda_mode.INHERITED, str(int(enabled)))
        environment.setenv(REQUIRED, "1" if enabled else os.environ.get(REQUIRED, "0"))
        yield


@contextlib.contextmanager
def _failing_on_hazards(test: _Test) -> Iterator[None]:
    """Fails one phase of a test on its findings, even those that it caught or skipped past."""
    if "sanitize" not in test.flags:
        yield
        return
    error = None
    try:
        with openreg.sanitize():
            yield
    except (Exception, pytest.fail.Exception, pytest.skip.Exception) as caught:
        error = caught
    findings = take_findings()
    test.kinds += [finding.kind for finding in findings]
    if findings and not isinstance(error, openreg.HazardError):
        raise findings[0] from error
    if error is not None:
        raise error


@contextlib.contextmanager
def _failing_on_leaks(test: _Test) -> Iterator[None]:
    """Ends the leak check. It counts only if the test passed, since a traceback holds tensors."""
    try:
        yield
    except BaseException:
        test.passed = False
        raise
    finally:
        try:
            test.leak_check.close()
        except RuntimeError as leak:
            if test.passed:
                test.kinds.append("leak")
                raise pytest.fail.Exception(str(leak), pytrace=False) from None


class Checks:
    def __init__(self, config: pytest.Config, flags: set[str], known_flags: set[str]) -> None:
        self._flags = flags
        self._known_flags = known_flags
        self._tests_by_kind: dict[str, list[str]] = collections.defaultdict(list)
        if "as-cuda" in flags:
            session = contextlib.ExitStack()
            config.add_cleanup(session.close)
            session.enter_context(openreg.as_cuda())
            session.enter_context(_cuda_mode_for_children(True))

    def _flags_for(self, item: pytest.Item) -> set[str]:
        flags = set(self._flags)
        for marker in item.iter_markers("no_openreg"):
            if marker.kwargs or not self._known_flags.issuperset(marker.args):
                names = ", ".join(map(repr, sorted(self._known_flags)))
                pytest.fail(f"no_openreg takes any of {names}", pytrace=False)
            flags -= set(marker.args or flags)
        return flags

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        test = item.stash[_TEST] = _Test(set())
        try:
            test.flags = self._flags_for(item)
        except pytest.fail.Exception:
            yield  # Other plugins' teardown relies on their setup.
            raise
        if "as-cuda" in self._flags - test.flags:
            test.scope.enter_context(_cuda_mode.suspended())
            test.scope.enter_context(_cuda_mode_for_children(False))
        if "sanitize" in test.flags:
            take_findings()  # Those of an earlier test that opted out and used `sanitize` itself.
            # What a fixture started is still tracked in the test, and forgotten before the next.
            test.scope.enter_context(openreg.sanitize())
        with _failing_on_hazards(test):
            yield

    @pytest.fixture(autouse=True)
    def _openreg_leak_check(self, request: pytest.FixtureRequest) -> None:
        """Starts after the fixtures that outlive the test, and before those that do not."""
        test = request.node.stash[_TEST]
        if "leaks" in test.flags:
            test.leak_check.enter_context(openreg.no_leaks())
            # pytest would hold the test's instance and its arguments for a while yet.
            attributes = getattr(request.instance, "__dict__", {})
            test.leak_check.callback(attributes.update, dict(attributes))
            test.leak_check.callback(attributes.clear)
            test.leak_check.callback(request.node.funcargs.clear)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with _failing_on_hazards(item.stash[_TEST]):
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        test = item.stash[_TEST]
        with test.scope, _failing_on_leaks(test), _failing_on_hazards(test):
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if test := item.stash.get(_TEST, None):
            test.passed &= report.passed
            # xdist sends a report's attributes to the process that prints the summary.
            vars(report)["openreg_findings"], test.kinds = test.kinds, []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for kind in getattr(report, "openreg_findings", ()):
            self._tests_by_kind[kind].append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._flags == {"as-cuda"}:
            return
        terminalreporter.section("openreg findings")
        for kind, tests in sorted(self._tests_by_kind.items()):
            terminalreporter.line(f"{kind}: {len(tests)}", red=True)
            for test in sorted(set(tests)):
                terminalreporter.line(f"  {test}")
        if not self._tests_by_kind:
            terminalreporter.line("none", green=True)
