"""A pytest plugin, at work in xdist's controller, which outlives a crash: writes results.json."""

import collections
import dataclasses
import json
import time
from pathlib import Path

import pytest

from outside_runner import results
from outside_runner.results import Result
from outside_runner.suite import Suite, read_suite

Report = pytest.TestReport | pytest.CollectReport

TOO_LARGE = "It needs more device memory than the suite is given."


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        suite = read_suite(Path(config.option.outside_suite))
        config.pluginmanager.register(Reporting(suite, Path(config.option.outside_output)))


def _is_a_crash(report: Report) -> bool:
    return report.when == "???"  # xdist writes this report for a worker that has died.


def _message(report: Report) -> str:
    if isinstance(report.longrepr, tuple):  # A skip's file, line and reason.
        return report.longrepr[2].partition("\n")[0]
    if crash := getattr(report.longrepr, "reprcrash", None):
        return crash.message.partition("\n")[0]
    return report.longreprtext.rpartition("\n")[2]


class Reporting:
    def __init__(self, suite: Suite, output: Path) -> None:
        self._suite = suite
        self._output = output
        self._reports: dict[str, list[Report]] = collections.defaultdict(list)
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._started = time.monotonic()
        self._workers_with_tests: set[object] = set()

    def pytest_xdist_node_collection_finished(self, node: object) -> None:
        self._workers_with_tests.add(node)

    def pytest_testnodedown(self, node: object, error: object) -> None:
        if error is not None and node not in self._workers_with_tests:  # So would the next one.
            pytest.exit("The worker died while it was collecting the tests.")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._reports[report.nodeid].append(report)

    def pytest_runtest_logstart(self) -> None:
        self._started = time.monotonic()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed or not isinstance(report, pytest.SubtestReport):
            self._reports[report.nodeid].append(report)
        self._seconds[report.nodeid] = time.monotonic() - self._started

    def _failure(self, report: Report) -> Result:
        message = _message(report)
        error_type = message.partition(":")[0]
        if _is_a_crash(report):
            status = results.CRASHED
            # The test's start reaches this process a little late.
            if self._seconds[report.nodeid] > 0.9 * self._suite.timeout:
                status = results.TIMED_OUT
        elif error_type.endswith("OutOfMemoryError") and self._suite.out_of_memory_is_not_run:
            return Result(report.nodeid, results.NOT_RUN, TOO_LARGE)
        elif error_type == "NotImplementedError":
            status = results.NOT_IMPLEMENTED
        else:
            status = results.WRONG
        return Result(report.nodeid, status, message, report.longreprtext)

    def _result(self, node_id: str) -> Result:
        reports = self._reports[node_id]
        failures = [self._failure(report) for report in reports if report.failed]
        if failures:
            # Running out of memory must not hide another failure, as of a subtest.
            return next((each for each in failures if each.failed), failures[0])
        for report in reports:
            if report.skipped:
                return Result(node_id, results.SKIPPED, _message(report))
        if {"call", "teardown"} <= {report.when for report in reports}:
            return Result(node_id, results.PASSED)
        return Result(node_id, results.LOST, "pytest never reported its end.")

    def pytest_sessionfinish(self) -> None:
        collection = self._output / "collection.json"
        if not collection.exists():
            return
        reasons = json.loads(collection.read_text())
        rows = []
        for node_id in dict.fromkeys([*reasons, *self._reports]):
            # A file that cannot be imported has a report, but is not in the collection.
            if reason := reasons.get(node_id, self._suite.listed_as_not_run(node_id)):
                result = Result(node_id, results.NOT_RUN, reason)
            else:
                result = self._result(node_id)
            rows.append(dataclasses.asdict(result) | {"seconds": round(self._seconds[node_id], 2)})
        (self._output / "results.json").write_text(json.dumps(rows))
