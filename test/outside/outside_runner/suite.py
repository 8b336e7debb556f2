"""Reads a suite's folder: its settings, its expected failures and the tests that it leaves out."""

from dataclasses import dataclass, field
from pathlib import Path

import yaml
from openreg_tools.check import expected, names

SUITES = Path(__file__).resolve().parents[1] / "suites"


class CannotRun(Exception):
    """The run has no verdict. The message says what to change."""


@dataclass(frozen=True)
class Only:
    patterns: list[str]
    reason: str  # Why the other tests do not run.


@dataclass(frozen=True)
class Sample:
    cases: int  # At most this many of each test function.
    seed: int


@dataclass(frozen=True)
class Suite:
    folder: Path
    failures: list[expected.Expectation]  # From failures.txt.
    not_run: list[expected.Expectation]  # From not-run.txt.

    # The rest are the keys of suite.yaml. Paths are relative to the checkout.
    title: str
    version: str  # A release or a commit.
    origin: str  # Where to get that version.
    scope: str  # What runs, in words, for the table in the docs.
    sources: list[str]  # The files and folders whose Python code identifies the version.
    tests: list[str]  # The files and folders to collect. Each of their tests is counted.
    packages: list[str] = field(default_factory=list)  # As pip spells them.
    working_directory: str = "."
    python_path: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)  # For pytest.
    environment: dict[str, str] = field(default_factory=dict)
    timeout: float = 300  # Seconds for one test.
    only: Only | None = None
    sample: Sample | None = None
    out_of_memory_is_not_run: bool = False  # Lets OPENREG_MEMORY choose the small cases.

    def listed_as_not_run(self, node_id: str) -> str | None:
        """The reason that not-run.txt gives, if any."""
        for entry in self.not_run:
            if matches(entry.pattern, node_id):
                return entry.reason
        return None


def matches(pattern: str, node_id: str) -> bool:
    """A pattern has no colons or spaces, so it spells `a.py::A::b[1, 2]` as `a.py/A/b[1,2]`."""
    name = "".join(node_id.replace("::", "/").split())
    return names.matches(pattern, f"/{name}")


def all_folders() -> list[Path]:
    return sorted(path.parent for path in SUITES.glob("*/suite.yaml"))


def find_folder(name: str) -> Path:
    for folder in (SUITES / name, Path(name)):
        if (folder / "suite.yaml").is_file():
            return folder.resolve()
    known = ", ".join(folder.name for folder in all_folders())
    raise CannotRun(f"There is no suite {name!r}. Name one of {known}, or a suite's folder.")


def _read_patterns(path: Path) -> list[expected.Expectation]:
    if not path.exists():
        return []
    try:
        return expected.read(path)
    except ValueError as error:
        example = "*/test_file.py/Class/test_name[case]: reason"
        raise CannotRun(f"{error}\nHere each line starts with a star: {example}") from None


def read_suite(folder: Path) -> Suite:
    failures = _read_patterns(folder / "failures.txt")
    not_run = _read_patterns(folder / "not-run.txt")
    path = folder / "suite.yaml"
    try:
        settings = yaml.safe_load(path.read_text())
        if "only" in settings:
            settings["only"] = Only(**settings["only"])
        if "sample" in settings:
            settings["sample"] = Sample(**settings["sample"])
        return Suite(folder, failures, not_run, **settings)
    except (TypeError, yaml.YAMLError) as error:
        raise CannotRun(f"{path}: {error}") from None
