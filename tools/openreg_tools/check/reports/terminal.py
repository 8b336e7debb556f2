"""Progress while a run lasts, and the summary at its end."""

import collections
import shutil
import sys
import textwrap
import time

from openreg_tools.check.names import Check
from openreg_tools.check.results import Row, Run, tally

_MOST_LISTED = 30
_MOST_SCRIPTS = 3
_SECONDS_BETWEEN_LOG_LINES = 15


def describe(rows: list[Row]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in tally(rows).items())


def headline(run: Run) -> str:
    selection = ["quick"] * run.quick + run.only
    scope = f" ({', '.join(selection)})" if selection else ""
    return (
        f"{run.target.device_type} {'passes' if run.passed else 'fails'}{scope} on torch "
        f"{run.versions['torch']}: {describe(run.rows)} in {run.seconds:.0f} s."
    )


class Progress:
    """A line for each finished area. Between them, a terminal has a bar, and a log rare lines."""

    def __init__(self, checks: list[Check]) -> None:
        self._sizes = collections.Counter(check.area for check in checks)
        self._rows: dict[str, list[Row]] = collections.defaultdict(list)
        self._total, self._done, self._failed = len(checks), 0, 0
        self._is_terminal = sys.stdout.isatty()
        self._last_shown = time.monotonic()

    def __enter__(self) -> "Progress":
        print(f"Running {self._total} checks", flush=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._show("", end="")

    def add(self, row: Row) -> None:
        area = row.check.area
        self._rows[area].append(row)
        self._done += 1
        self._failed += row.fails_the_run
        quiet_for = time.monotonic() - self._last_shown
        counts = f"{self._done}/{self._total}, {self._failed} failed"
        if len(self._rows[area]) == self._sizes[area]:
            self._show(f"  {area:<14} {describe(self._rows[area])}")
        elif self._is_terminal and quiet_for > 0.1:
            line = f"  [{'#' * (20 * self._done // self._total):<20}] {counts}  {row.check.name}"
            self._show(line[: shutil.get_terminal_size().columns - 1], end="")
        elif quiet_for > _SECONDS_BETWEEN_LOG_LINES:
            self._show(f"  ... {counts}")

    def _show(self, text: str, end: str = "\n") -> None:
        print("\r\x1b[K" * self._is_terminal + text, end=end, flush=True)
        self._last_shown = time.monotonic()


def summary(run: Run) -> str:
    failures = [row for row in run.rows if row.fails_the_run]
    lines = []
    for index, row in enumerate(failures[:_MOST_LISTED]):
        lines += ["", f"{row.verdict.upper()} {row.check.name}", f"  {row.explanation}"]
        if row.script:
            lines.append(f"  See {row.check.guide}.")
        if row.script and index < _MOST_SCRIPTS:
            lines += ["  To reproduce it:", "", textwrap.indent(row.script.rstrip(), "    ")]
    if len(failures) > _MOST_LISTED:
        lines += ["", f"... and {len(failures) - _MOST_LISTED} more."]
    if len(failures) > _MOST_SCRIPTS:
        lines += [
            "",
            "--html has every failure's script and traceback. --only NAME runs one again.",
        ]
    if run.problems:
        lines += ["", *run.problems]
    return "\n".join([*lines, "", headline(run)])
