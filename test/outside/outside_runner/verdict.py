"""Judges a run against the suite's expected failures and recorded counts."""

import collections
import textwrap

from openreg_tools.check.expected import Expectation
from openreg_tools.check.results import printable

from outside_runner.record import Record
from outside_runner.results import LOST, NOT_RUN, PASSED, Result, count
from outside_runner.suite import Suite, matches


def _entry_for(suite: Suite, result: Result) -> Expectation | None:
    """The entry that expects this test to fail. `None` if it failed in another way."""
    if result.status == LOST:
        return None
    for entry in suite.failures:
        if result.failed and entry.status is not None and entry.status.value != result.status:
            continue
        if matches(entry.pattern, result.node_id):
            return entry
    return None


def _unmatched(entries: list[Expectation], results: list[Result], what: str) -> list[str]:
    return [
        f"STALE ENTRY {entry.where}: {entry.pattern} matches no {what}"
        for entry in entries
        if not any(matches(entry.pattern, result.node_id) for result in results)
    ]


def problems_with_tests(suite: Suite, results: list[Result], is_partial: bool) -> list[str]:
    ran = [result for result in results if result.failed or result.status == PASSED]
    problems = []
    for result in ran:
        entry = _entry_for(suite, result)
        if result.failed and entry is None:
            details = textwrap.indent(result.details or result.message, "  ")
            problems.append(f"NEW FAILURE ({result.status}) {result.node_id}\n{details}")
        elif not result.failed and entry is not None:
            problems.append(f"UNEXPECTED PASS {result.node_id}\n  {entry.where}: {entry.reason}")
    if is_partial:
        problems += _unmatched(suite.failures, results, "test")
    else:
        problems += _unmatched(suite.failures, ran, "test that ran")
    left_out = [result for result in results if result.status == NOT_RUN]
    problems += _unmatched(suite.not_run, left_out, "test")
    if not ran:
        problems.append("NOTHING RAN: every test was skipped or left out.")
    return problems


def problems_with_counts(current: Record, recorded: Record | None) -> list[str]:
    if recorded is None:
        return [f"NO COUNTS are recorded for version {current.version}. Run with --record."]
    if current.counts == recorded.counts:
        return []
    return [
        "WRONG COUNTS. If the change is meant, run with --record.\n"
        f"  recorded, on torch {recorded.torch}: {recorded.counts}\n"
        f"  this run, on torch {current.torch}: {current.counts}"
    ]


def _by_reason(heading: str, reasons: list[str]) -> list[str]:
    if not reasons:
        return []
    tally = collections.Counter(reasons).most_common()
    return [heading, *(f"{number:8}  {reason}" for reason, number in tally)]


def summary(suite: Suite, results: list[Result], problems: list[str], is_partial: bool) -> str:
    entries = [_entry_for(suite, result) for result in results if result.failed]
    lines = [
        *problems,
        *_by_reason("Expected failures:", [entry.reason for entry in entries if entry]),
        *_by_reason("Not run:", [each.message for each in results if each.status == NOT_RUN]),
        f"{suite.title} {suite.version}, {count(results)}",
    ]
    if is_partial:
        lines.append("This run is PARTIAL, so its counts were not compared with the recorded ones.")
    if problems:
        lines.append(f"FAILED. Problems: {len(problems)}")
    else:
        lines.append("OK")
    return printable("\n".join(lines))
