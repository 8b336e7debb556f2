"""What the `--openreg-*` flags do. The plugin imports this only if one is given."""

from __future__ import annotations  # pytest exports some of these types only since 8.4.

import argparse
import collections
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any

import pytest
import torch

import openreg
from openreg.tooling import programs
from openreg.tooling.tests import (
    as_one_error,
    cuda_mode_suspended,
    revive_device,
    take_findings,
    take_ignored,
    take_substitutions,
)
from openreg_tools import smi
from openreg_tools.autoload import LIBRARY_SETTINGS


@dataclass
class _Test:
    flags: set[str]
    scope: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    findings: list[tuple[str, str]] = field(default_factory=list)  # Kinds and texts, unreported.
    failed: bool = False
    skipped: bool = False  # By its last report, since those of its subtests come first.


_TEST = pytest.StashKey[_Test]()


@contextlib.contextmanager
def _failing_on_hazards(test: _Test, sanitize: Callable[[], Any]) -> Iterator[None]:
    """Fails one phase of a test on its findings, even those that it caught or skipped past."""
    if "sanitize" not in test.flags:
        yield
        return
    error = None
    try:
        with sanitize():
            yield
    except (Exception, pytest.fail.Exception, pytest.skip.Exception) as caught:
        error = caught
    findings = take_findings()
    test.findings += [(finding.kind, str(finding)) for finding in findings]
    if findings and not isinstance(error, openreg.HazardError):
        raise as_one_error(findings) from error
    if error is not None:
        raise error


@contextlib.contextmanager
def _reviving_the_device() -> Iterator[None]:
    """A device-side assert that no call has raised fails this test, and not the next."""
    try:
        yield
    finally:
        unseen = revive_device()
    if unseen is not None:
        pytest.fail(f"CUDA error: device-side assert triggered\n{unseen}", pytrace=False)


def _forget_the_last_failure() -> None:
    """pytest keeps it for a debugger until the next test is called, and with it its tensors."""
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)


def _expects_a_hazard(item: pytest.Item) -> bool:
    expected = (marker.kwargs.get("raises") for marker in item.iter_markers("xfail"))
    return any(
        openreg.HazardError in (each if isinstance(each, tuple) else (each,)) for each in expected
    )


def _choose_card(name: str, environment: pytest.MonkeyPatch) -> None:
    has_started = torch.get_device_module("openreg").is_initialized()
    if has_started and os.environ.get(programs.CARD_SETTING) != name:
        raise pytest.UsageError(
            f"The devices have started already. Set {programs.CARD_SETTING} instead."
        )
    environment.setenv(programs.CARD_SETTING, name)
    try:
        openreg.device_profile()
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from None


class Checks:
    def __init__(
        self,
        config: pytest.Config,
        flags: set[str],
        known_flags: set[str],
        options: argparse.Namespace,
    ) -> None:
        self._flags = flags
        self._known_flags = known_flags
        self._tests_by_kind: dict[str, list[str]] = collections.defaultdict(list)
        self._ignored: collections.Counter[str] = collections.Counter()
        self._substitutions: dict[str, str] = {}
        self._sanitize = functools.partial(
            openreg.sanitize,
            collect=options.openreg_sanitize_collect,
            ignore=options.openreg_sanitize_ignore,
        )
        if "sanitize" in flags:
            try:
                with self._sanitize():  # Finds a bad rule now, and not in every test.
                    pass
            except ValueError as error:
                raise pytest.UsageError(str(error)) from None
        session = contextlib.ExitStack()
        config.add_cleanup(session.close)
        environment = session.enter_context(pytest.MonkeyPatch.context())
        for name, value in LIBRARY_SETTINGS.items():
            environment.setenv(name, os.environ.get(name, value))
        if options.openreg_gpu is not None:
            _choose_card(options.openreg_gpu, environment)
        if "as-cuda" in flags:
            for name, value in smi.environment().items():
                environment.setenv(name, value)
            session.enter_context(openreg.as_cuda())
        elif "OPENREG_AUTOLOAD" not in os.environ:  # So that children find the same accelerator.
            environment.setenv("OPENREG_AUTOLOAD", "1")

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
            test.scope.enter_context(cuda_mode_suspended())
            # This process may have inherited the mode itself, as a worker of xdist does.
            test.scope.enter_context(pytest.MonkeyPatch.context()).setenv(
                programs.CUDA_MODE_SETTING, "0"
            )
        if "sanitize" in test.flags:
            take_findings()  # Those of an earlier test that opted out and used `sanitize` itself.
            # What a fixture started is still tracked in the test, and forgotten before the next.
            test.scope.enter_context(self._sanitize())
        with _failing_on_hazards(test, self._sanitize), _reviving_the_device():
            yield

    @pytest.fixture(autouse=True)
    def _openreg_leak_check(self, request: pytest.FixtureRequest) -> Iterator[None]:
        """Lies inside the fixtures that outlive the test, and around those that do not.

        So nothing that the test does not own is freed meanwhile, to make up for a leak.
        """
        test = request.node.stash[_TEST]
        if "leaks" not in test.flags:
            yield
            return
        _forget_the_last_failure()
        attributes = getattr(request.instance, "__dict__", {})
        before = dict(attributes)
        has_logs = request.config.pluginmanager.has_plugin("logging")
        logs = request.getfixturevalue("caplog") if has_logs else None
        try:
            with openreg.no_leaks():
                yield
                # pytest would hold the test's arguments, logs and instance for a while yet.
                (request.node.funcargs or {}).clear()  # There are none after an interrupt.
                if logs is not None:
                    logs.get_records("setup").clear()
                    logs.get_records("call").clear()
                attributes.clear()
                attributes.update(before)
        except RuntimeError as leak:
            if not (test.failed or test.skipped):  # Otherwise a traceback holds tensors.
                test.findings.append(("leak", str(leak)))
                raise pytest.fail.Exception(str(leak), pytrace=False) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with _failing_on_hazards(item.stash[_TEST], self._sanitize), _reviving_the_device():
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        test = item.stash[_TEST]
        with test.scope, _failing_on_hazards(test, self._sanitize), _reviving_the_device():
            yield

    # Around pytest's own, which turn an error into a skip or an expected failure.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if test := item.stash.get(_TEST, None):
            findings, test.findings = test.findings, []
            if findings and not report.failed and not _expects_a_hazard(item):
                report.outcome = "failed"
                report.longrepr = "\n".join(text for _, text in findings)
                vars(report).pop("wasxfail", None)
            test.failed, test.skipped = test.failed or report.failed, report.skipped
            # xdist sends a report's attributes to the process that prints the summary.
            vars(report)["openreg_findings"] = [kind for kind, _ in findings]
            vars(report)["openreg_ignored"] = take_ignored()
            vars(report)["openreg_substitutions"] = take_substitutions()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for kind in getattr(report, "openreg_findings", ()):
            self._tests_by_kind[kind].append(report.nodeid)
        self._ignored.update(getattr(report, "openreg_ignored", {}))
        self._substitutions.update(getattr(report, "openreg_substitutions", {}))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._substitutions:
            terminalreporter.section("openreg: CUDA kernels that were not tested")
            for name, reason in sorted(self._substitutions.items()):
                terminalreporter.line(f"{name}: {reason}", yellow=True)
        if self._flags == {"as-cuda"}:
            return
        terminalreporter.section("openreg findings")
        for kind, tests in sorted(self._tests_by_kind.items()):
            terminalreporter.line(f"{kind}: {len(tests)}", red=True)
            for test in sorted(set(tests)):
                terminalreporter.line(f"  {test}")
        if not self._tests_by_kind:
            terminalreporter.line("none", green=True)
        for rule, count in sorted(self._ignored.items()):
            terminalreporter.line(f"ignored {count} by the rule {rule}", yellow=True)
