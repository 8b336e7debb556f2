"""A suite's recorded.json: the counts of its last recorded run, and what that ran on."""

import dataclasses
import importlib.metadata
import json
from dataclasses import dataclass

from outside_runner.results import Counts, Result, count
from outside_runner.suite import Suite


@dataclass(frozen=True)
class Record:
    version: str
    digest: str  # Of the checkout's sources.
    torch: str
    counts: Counts


def of_run(suite: Suite, digest: str, results: list[Result]) -> Record:
    return Record(suite.version, digest, importlib.metadata.version("torch"), count(results))


def read(suite: Suite) -> Record | None:
    """`None` if nothing is recorded for the version that suite.yaml names."""
    path = suite.folder / "recorded.json"
    if not path.exists():
        return None
    fields = json.loads(path.read_text())
    if fields["version"] != suite.version:
        return None
    fields["counts"] = Counts(**fields["counts"])
    return Record(**fields)


def write(suite: Suite, record: Record) -> None:
    text = json.dumps(dataclasses.asdict(record), indent=2)
    (suite.folder / "recorded.json").write_text(text + "\n")
