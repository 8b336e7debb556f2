"""What became of a check, and of a whole run."""

import collections
import enum
import re
from dataclasses import dataclass

from openreg_tools.check.names import ALL_AREAS, Check
from openreg_tools.check.target import Target


class Inapplicable(Exception):
    """Skips a check."""


class Status(str, enum.Enum):
    PASSED = "passed"
    SKIPPED = "skipped"  # It compared nothing, as when it needs a second device.
    NOT_IMPLEMENTED = "not-implemented"
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    NOT_RUN = "not-run"  # Its area was given up, or the backend no longer loads.

    @property
    def is_failure(self) -> bool:
        return self not in (Status.PASSED, Status.SKIPPED)


# Much of torch reports a missing piece of a backend with another type than NotImplementedError.
_SAYS_MISSING = re.compile(
    r"not (yet |currently )?(implemented|supported)|(doesn't|does not) support|missing kernel"
    r"|Please register \w+|not linked with support|backend not registered"
    r"|Allocator for \w+ is not a DeviceAllocator|^module '[\w.]+' has no attribute",
    re.IGNORECASE,
)


def is_not_implemented(error: BaseException) -> bool:
    return isinstance(error, NotImplementedError) or (
        not isinstance(error, AssertionError) and _SAYS_MISSING.search(str(error)) is not None
    )


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey, or that XML or UTF-8 cannot hold."""
    unprintable = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"
    return re.sub(unprintable, lambda match: ascii(match[0])[1:-1], text)


@dataclass
class Row:
    check: Check
    status: Status
    message: str = ""  # One line.
    details: str = ""  # The traceback, and what the process printed.
    seconds: float = 0
    expected: str | None = None  # The reason, if it is listed as an expected failure.
    script: str | None = None  # Of a failure.

    @property
    def verdict(self) -> str:
        """The status, in the light of the expected failures."""
        if self.expected is None or self.status is Status.SKIPPED:
            return self.status.value
        return "expected-failure" if self.status.is_failure else "unexpected-pass"

    @property
    def fails_the_run(self) -> bool:
        return self.verdict not in ("passed", "skipped", "expected-failure")

    @property
    def explanation(self) -> str:
        if self.verdict == "unexpected-pass":
            return f"It passes, but is listed as an expected failure: {self.expected}"
        return self.message


_VERDICTS = (*(status.value for status in Status), "expected-failure", "unexpected-pass")
NOTHING_COMPARED = "Every check was skipped, so nothing was compared."


@dataclass
class Run:
    target: Target
    versions: dict[str, str]
    device_count: int
    quick: bool
    only: list[str]
    rows: list[Row]
    stale: list[str]  # A message for each expected failure that names no check.
    seconds: float
    shard: str | None = None  # Such as "1/4".

    @property
    def compared_nothing(self) -> bool:
        return all(row.status is Status.SKIPPED for row in self.rows)

    @property
    def problems(self) -> list[str]:
        """What fails the run, apart from its checks."""
        return [*self.stale, NOTHING_COMPARED] if self.compared_nothing else self.stale

    @property
    def passed(self) -> bool:
        return not self.problems and not any(row.fails_the_run for row in self.rows)

    def by_area(self) -> dict[str, list[Row]]:
        areas = {area: [row for row in self.rows if row.check.area == area] for area in ALL_AREAS}
        return {area: rows for area, rows in areas.items() if rows}


def tally(rows: list[Row]) -> dict[str, int]:
    """The number of rows with each verdict that occurs."""
    counts = collections.Counter(row.verdict for row in rows)
    return {verdict: counts[verdict] for verdict in _VERDICTS if counts[verdict]}
