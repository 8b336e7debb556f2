"""Hands checks to worker processes, and replaces a worker that crashes or hangs."""

import collections
import itertools
import tempfile
import time
from collections.abc import Collection, Iterator
from multiprocessing.connection import wait
from typing import Any

from openreg_tools.check.expected import Expectation, reason_for
from openreg_tools.check.names import Check
from openreg_tools.check.process import Process, WorkerDied, WorkerError
from openreg_tools.check.results import Row, Status, printable
from openreg_tools.check.script import script_for
from openreg_tools.check.target import Target

# Each costs a new worker, so a backend that cannot allocate would otherwise take hours.
_MOST_DEATHS_IN_A_ROW = 20
_GIVEN_UP = "Too many checks of its area crashed or hung in a row."
SECONDS_TO_START = 300
_SECONDS_FOR_OTHER_RANKS = 2  # After one has failed. They may be waiting for it.


def wait_for_any(processes: list[Process], seconds: float = float("inf")) -> list[Process]:
    """Those that are done, once one is, or none after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (done := [each for each in processes if each.is_done()]):
        if time.monotonic() > deadline:
            break
        wait([each.connection for each in processes], timeout=0.2)
    return done


class Runner:
    """`close` ends the workers. `WorkerError` means that the backend could not be loaded."""

    def __init__(
        self, target: Target, jobs: int, limit: float, expected: list[Expectation]
    ) -> None:
        self._target, self._jobs, self._limit, self._expected = target, jobs, limit, expected
        self._processes: list[Process] = []
        self._have_databases: set[Process] = set()
        self._given_up: set[str] = set()  # The checks of these areas are no longer started.
        self.backend: dict[str, Any] = {}  # Its `versions` and `device_count`, once it is loaded.

    def close(self) -> None:
        for process in self._processes:
            process.close()

    def collect(self, patterns: list[str]) -> list[Check]:
        """Every worker collects, so that they import the databases side by side."""
        self._start(self._jobs)
        checks: list[Check] = self._ask_all(self._processes, "collect", patterns)
        return checks

    def run(self, checks: list[Check]) -> Iterator[Row]:
        """Yields a row for each check, as they are finished."""
        deaths: collections.Counter[str] = collections.Counter()
        for row in self._run_all(checks):
            row.expected = reason_for(row, self._expected)
            if row.status.is_failure:
                row.script = self._script_for(row.check)
            area = row.check.family
            died = row.status in (Status.CRASHED, Status.TIMED_OUT) and row.fails_the_run
            deaths[area] = deaths[area] + 1 if died else 0
            if deaths[area] == _MOST_DEATHS_IN_A_ROW:
                self._given_up.add(area)
            yield row

    def _script_for(self, check: Check) -> str:
        return script_for(check, self._target)

    def _run_all(self, checks: list[Check]) -> Iterator[Row]:
        unfinished = dict.fromkeys(checks)
        alone = self._run_side_by_side([each for each in checks if not each.runs_on_ranks])
        on_ranks = (self._run_on_ranks(each) for each in checks if each.runs_on_ranks)
        try:
            for row in itertools.chain(alone, on_ranks):
                del unfinished[row.check]
                yield row
        except WorkerError as error:  # A crash may leave a real device unusable.
            message = "A new worker could not load the backend."
            for check in unfinished:
                yield Row(check, Status.NOT_RUN, message, printable(str(error)))

    def _ask_all(self, processes: list[Process], method: str, *arguments: object) -> Any:
        for process in processes:
            process.send(method, SECONDS_TO_START, *arguments)
        return [wait_for_any([process])[0].receive() for process in processes][-1]

    def _start(self, count: int) -> None:
        """Makes sure of `count` workers."""
        new = [Process(self._target) for _ in range(count - len(self._processes))]
        self._processes += new
        if new:
            self.backend = self._ask_all(new, "load", self._target)

    def _worker_for(self, check: Check, busy: Collection[Process]) -> Process:
        """A worker that replaces another must not import the databases within a check's limit."""
        self._start(len(busy) + 1)
        process = next(each for each in self._processes if each not in busy)
        if check.is_sweep and process not in self._have_databases:
            self._ask_all([process], "collect", [check.name])
            self._have_databases.add(process)
        return process

    def _retire(self, process: Process) -> None:
        self._processes.remove(process)
        process.close()

    def _finish(self, process: Process, check: Check, start: float) -> Row:
        row: Row
        try:
            row, is_reusable = process.receive()
            if row.status.is_failure and (output := process.output()):
                row.details += f"\nIt printed:\n{output}"
        except WorkerDied as death:
            status = Status.TIMED_OUT if death.timed_out else Status.CRASHED
            row, is_reusable = Row(check, status, death.message, death.output), False
        except WorkerError as error:
            row, is_reusable = Row(check, Status.CRASHED, "The worker failed.", str(error)), False
        if not is_reusable:
            self._retire(process)
        lines = printable(row.message).strip().split("\n")
        # torch often explains on the lines after the first, and a sweep lists a sample on each.
        row.message = " ".join(" ".join(lines[:4]).split())[:400]
        row.details = printable(row.details).strip()
        row.seconds = time.monotonic() - start
        return row

    def _run_side_by_side(self, checks: list[Check]) -> Iterator[Row]:
        pending = collections.deque(checks)
        running: dict[Process, tuple[Check, float]] = {}
        while pending or running:
            while pending and len(running) < self._jobs:
                check = pending.popleft()
                if check.family in self._given_up:
                    yield Row(check, Status.NOT_RUN, _GIVEN_UP)
                    continue
                process = self._worker_for(check, running)
                process.send("run", self._limit, check, 0, "")
                running[process] = check, time.monotonic()
            for process in wait_for_any(list(running)) if running else ():
                yield self._finish(process, *running.pop(process))

    def _run_on_ranks(self, check: Check) -> Row:
        """The row of the rank that failed first, unless another crashed."""
        if check.family in self._given_up:
            return Row(check, Status.NOT_RUN, _GIVEN_UP)
        size = min(self.backend["device_count"], 2)
        self._start(size)
        ranks = {process: rank for rank, process in enumerate(self._processes[:size])}
        rows: list[Row] = []
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            for process, rank in ranks.items():
                process.send("run", self._limit, check, rank, folder)
            timeout = float("inf")
            while ranks and (done := wait_for_any(list(ranks), timeout)):
                for process in done:
                    rank = ranks.pop(process)
                    rows.append(row := self._finish(process, check, start))
                    if row.status.is_failure:
                        row.message = f"Rank {rank}: {row.message}"
                        timeout = _SECONDS_FOR_OTHER_RANKS
            for process in ranks:
                self._retire(process)
        return min(
            rows, key=lambda row: (row.status is not Status.CRASHED, not row.status.is_failure)
        )
