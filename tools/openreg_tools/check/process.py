"""The command's end of a worker process."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pipe
from typing import Any

from openreg_tools import autoload
from openreg_tools.check.target import LOOPBACK, Target

# The working directory goes last, as it may hold the unbuilt sources of an installed backend.
_START = """
import sys
sys.path.sort(key=lambda entry: entry == "")
from openreg_tools.check.worker import main
main()
"""
_GRACE_SECONDS = 5  # For a worker past its limit to print its stack and end itself.
_MOST_OUTPUT = 6000


class WorkerError(Exception):
    """A request raised an exception."""


class WorkerDied(WorkerError):
    def __init__(self, message: str, output: str, timed_out: bool) -> None:
        super().__init__(f"{message}\n{output}".rstrip())
        self.message, self.output, self.timed_out = message, output, timed_out


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"The process exited with status {status}."
    return f"The process was killed by signal {-status} ({signal.strsignal(-status)})."


class Process:
    def __init__(self, target: Target) -> None:
        environment = {"OMP_NUM_THREADS": "1", **os.environ, **target.environment, **LOOPBACK}
        environment.pop("PYTHONOPTIMIZE", None)  # It would remove the checks' assertions.
        environment.pop(autoload.REQUIRED, None)  # It would load openreg beside any backend.
        self.connection, theirs = Pipe()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno())],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # So that its children can be ended with it.
            )

    def send(self, method: str, limit: float, *arguments: Any) -> None:
        self._output.truncate(0)
        self._limit, self._deadline = limit, time.monotonic() + limit
        with contextlib.suppress(OSError):  # `receive` reports that it has died.
            self.connection.send((method, limit, arguments))

    def is_done(self) -> bool:
        """Whether `receive` would return or raise without waiting."""
        # A child of a dead worker may hold the connection open.
        return (
            self.connection.poll()
            or self._has_exited()
            or time.monotonic() > self._deadline + _GRACE_SECONDS
        )

    def receive(self) -> Any:
        """The answer, once `is_done`. After `WorkerDied`, only `close` is left to call."""
        try:
            if not self.connection.poll():
                raise EOFError
            value, error = self.connection.recv()
        except (EOFError, OSError):
            raise self._died() from None
        if error is not None:
            raise WorkerError(f"{error}\n{self.output()}".rstrip())  # A warning may have the cause.
        return value

    def output(self) -> str:
        """What it has printed since the last request, without the middle if that is long."""
        self._output.seek(0)
        text = self._output.read().decode(errors="replace").strip()
        text = text.partition("\n\nExtension modules:")[0]  # A list that ends a crash's stack.
        if len(text) > _MOST_OUTPUT:
            text = f"{text[: _MOST_OUTPUT // 2]}\n...\n{text[-_MOST_OUTPUT // 2 :]}"
        return text

    def close(self) -> None:
        self._kill()
        self.connection.close()
        self._output.close()

    def _has_exited(self) -> bool:
        """It stays unreaped, so that its id is still its own when its group is killed."""
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return os.waitid(os.P_PID, self._child.pid, flags) is not None

    def _kill(self) -> int:
        if self._child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
        return self._child.wait()

    def _died(self) -> WorkerDied:
        deadline = time.monotonic() + 1  # The connection closes a moment before it has a status.
        while not self._has_exited() and time.monotonic() < deadline:
            time.sleep(0.01)
        had_exited, status = self._has_exited(), self._kill()
        # At its limit a worker exits with 1. A crash may be noticed after the deadline too.
        if time.monotonic() >= self._deadline and (status == 1 or not had_exited):
            return WorkerDied(f"It did not end within {self._limit:g} s.", self.output(), True)
        return WorkerDied(_describe_exit(status), self.output(), False)
