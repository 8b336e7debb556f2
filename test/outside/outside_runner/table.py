"""The table of counts in docs/evidence.md, made from the suites' files."""

import re
from pathlib import Path

from outside_runner import record
from outside_runner.suite import all_folders, read_suite

PAGE = Path(__file__).resolve().parents[3] / "docs" / "evidence.md"

_COLUMNS = [
    "Suite",
    "Project",
    "Tests",
    "Passed",
    "Failed",
    "Skip themselves",
    "Not run",
    "What runs",
]
_TABLE = re.compile(r"^\| Suite \|.*\n(\|.*\n)*", re.MULTILINE)


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def from_files() -> str:
    rows = [_row(_COLUMNS), _row(["---"] * len(_COLUMNS))]
    for suite in map(read_suite, all_folders()):
        if recorded := record.read(suite):
            counts = recorded.counts
            numbers = [counts.tests, counts.passed, counts.failed, counts.skipped, counts.not_run]
            names = [f"`{suite.folder.name}`", f"{suite.title} {suite.version}"]
            rows.append(_row([*names, *(f"{number:,}" for number in numbers), suite.scope]))
    return "".join(rows)


def on_page() -> str:
    return _TABLE.search(PAGE.read_text())[0]


def update_page() -> None:
    PAGE.write_text(PAGE.read_text().replace(on_page(), from_files()))
