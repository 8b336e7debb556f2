"""Progress while a run lasts, and the summary at its end."""

import collections
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable

from openreg_tools.check.names import Check
from openreg_tools.check.results import Row, Run, tally

_MOST_LISTED = 30
_MOST_SCRIPTS = 3
_SECONDS_BETWEEN_LOG_LINES = 15


def describe(rows: list[Row]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in tally(rows).items())


def headline(run: Run) -> str:
    selection = ["quick"] * run.quick + run.only + ([f"shard {run.shard}"] if run.shard else [])
    scope = f" ({', '.join(selection)})" if selection else ""
    return (
        f"{run.target.device_type} {'passes' if run.passed else 'fails'}{scope} on torch "
        f"{run.versions['torch']}: {describe(run.rows)} in {run.seconds:.0f} s."
    )


def follow(checks: list[Check], rows: Iterable[Row]) -> list[Row]:
    """Shows progress until `rows` ends, and returns them in the order of `checks`.

    Each finished area has a line. Between them, a terminal has a bar, and a log rare lines.
    """
    is_terminal = sys.stdout.isatty()

    def show(text: str, end: str = "\n") -> float:
        erase_line = "\r\x1b[K" if is_terminal else ""
        print(erase_line + text, end=end, flush=True)
        return time.monotonic()

    left = collections.Counter(check.family for check in checks)
    done: dict[Check, Row] = {}
    print(f"Running {len(checks)} checks", flush=True)
    failed, shown_at = 0, time.monotonic()
    try:
        for row in rows:
            area = row.check.family
            done[row.check] = row
            left[area] -= 1
            failed += row.fails_the_run
            quiet_for = time.monotonic() - shown_at
            counts = f"{len(done)}/{len(checks)}, {failed} failed"
            if left[area] == 0:
                of_area = [each for each in done.values() if each.check.family == area]
                shown_at = show(f"  {area:<14} {describe(of_area)}")
            elif is_terminal and quiet_for > 0.1:
                line = f"  [{'#' * (20 * len(done) // len(checks)):<20}] {counts}  {row.check.name}"
                shown_at = show(line[: shutil.get_terminal_size().columns - 1], end="")
            elif quiet_for > _SECONDS_BETWEEN_LOG_LINES:
                shown_at = show(f"  ... {counts}")
    finally:
        show("", end="")
    return [done[check] for check in checks]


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
