"""What became of a test, and the counts of a run."""

import collections
from dataclasses import dataclass

PASSED = "passed"
SKIPPED = "skipped"  # By itself. That includes a test that its own suite expects to fail.
NOT_RUN = "not-run"  # It was left out on purpose.
# Any other status is a failure. These four are the ones that failures.txt may name.
WRONG = "wrong"
NOT_IMPLEMENTED = "not-implemented"
CRASHED = "crashed"
TIMED_OUT = "timed-out"
LOST = "lost"  # It should have run, and pytest never reported its end.


@dataclass(frozen=True)
class Result:
    node_id: str  # A file that cannot be imported, or that skips itself, is one test.
    status: str
    message: str = ""  # One line: the error, or why it did not run.
    details: str = ""
    seconds: float = 0

    @property
    def failed(self) -> bool:
        return self.status not in (PASSED, SKIPPED, NOT_RUN)


@dataclass(frozen=True)
class Counts:
    tests: int
    passed: int
    failed: int
    skipped: int
    not_run: int

    def __str__(self) -> str:
        return (
            f"{self.tests} tests: {self.passed} passed, {self.failed} failed, "
            f"{self.skipped} skipped themselves, {self.not_run} not run"
        )


def count(results: list[Result]) -> Counts:
    statuses = collections.Counter(result.status for result in results)
    return Counts(
        tests=len(results),
        passed=statuses[PASSED],
        failed=len([result for result in results if result.failed]),
        skipped=statuses[SKIPPED],
        not_run=statuses[NOT_RUN],
    )
