"""Runs a checkout's tests, with one file to a worker."""

import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from openreg_tools.check import names
from openreg_tools.check.expected import Expectation
from openreg_tools.check.names import TORCH, Check
from openreg_tools.check.process import Process, WorkerDied, WorkerError
from openreg_tools.check.results import Row, Status, printable
from openreg_tools.check.runner import SECONDS_TO_START, Runner, wait_for_any
from openreg_tools.check.target import Target
from openreg_tools.check.torch_tests.checkout import Checkout
from openreg_tools.check.torch_tests.journal import Journal
from openreg_tools.check.torch_tests.loading import harness_settings

_SCRIPT = """\
import os
import runpy
import sys

os.environ.update({environment!r})
{imports}

sys.argv = {command!r}
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def _check(file: str, *test: str) -> Check:
    return Check(TORCH, file, test, quick=False, step="testing")


class TorchRunner(Runner):
    def __init__(
        self,
        target: Target,
        jobs: int,
        limit: float,
        expected: list[Expectation],
        checkout: Checkout,
        restarts: bool,
    ) -> None:
        super().__init__(target, jobs, limit, expected)
        self._checkout, self._restarts = checkout, restarts
        self._file_of: dict[Process, str] = {}
        self._unreadable: dict[Check, Row] = {}  # A file that cannot be imported is one check.

    def collect(self, patterns: list[str]) -> list[Check]:
        """All the tests of each file that a pattern may match."""
        self._start(1)
        if warning := self._checkout.warning_for(self.backend["versions"]["torch"]):
            print(f"warning: {printable(warning)}", file=sys.stderr, flush=True)
        self._libraries: list[Path] = self._ask_all(self._processes, "loaded_files")
        files = [
            file
            for file in self._checkout.files
            if any(names.may_match(pattern, f"{TORCH}/{file}") for pattern in patterns)
        ]
        checks = []
        for first in range(0, len(files), self._jobs):
            for process in [each for each in self._processes if each in self._file_of]:
                self._retire(process)
            self._start(len(batch := files[first : first + self._jobs]))
            pairs = list(zip(self._processes, batch, strict=True))
            for process, file in pairs:
                self._file_of[process] = file
                process.send("open_torch_tests", SECONDS_TO_START, self._checkout.files[file])
            checks += [check for pair in pairs for check in self._receive_tests(*pair)]
        return checks

    def _receive_tests(self, process: Process, file: str) -> list[Check]:
        try:
            return [_check(file, test) for test in wait_for_any([process])[0].receive()]
        except WorkerError as error:
            self._retire(process)
            status = Status.WRONG
            if isinstance(error, WorkerDied):
                status = Status.TIMED_OUT if error.timed_out else Status.CRASHED
            check, details = _check(file), printable(str(error))
            cause = next(
                line for line in details.split("\n") if not line.startswith((" ", "Traceback"))
            )
            self._unreadable[check] = Row(check, status, f"It cannot be imported. {cause}", details)
            return [check]

    def _run_all(self, checks: list[Check]) -> Iterator[Row]:
        files = {self._checkout.files[check.function] for check in checks}
        command = self._target, self._limit, self._checkout.tests, [check.name for check in checks]
        journal = Journal(command, [*files, *self._libraries])
        if self._restarts:
            journal.discard()
        if done := journal.read(checks):
            print(f"Resuming after {len(done)} checks. --restart would begin again.", flush=True)
        done |= {check: row for check, row in self._unreadable.items() if check in checks}
        yield from done.values()
        yield from journal.record(super()._run_all([each for each in checks if each not in done]))
        journal.discard()

    def _worker_for(self, check: Check, busy: Collection[Process]) -> Process:
        for process in [each for each in self._processes if each not in busy]:
            if self._file_of.get(process) == check.function:
                return process
            self._retire(process)
        process = super()._worker_for(check, busy)
        self._ask_all([process], "open_torch_tests", self._checkout.files[check.function])
        self._file_of[process] = check.function
        return process

    def _script_for(self, check: Check) -> str:
        return _SCRIPT.format(
            environment=self._target.environment | harness_settings(self._target.device_type),
            imports="\n".join(f"import {module}" for module in ("torch", *self._target.modules)),
            command=[str(self._checkout.files[check.function]), *check.arguments],
        )
