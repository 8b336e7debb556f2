"""Runs a script so that none of its processes outlives the run.

A supervisor process stands between the command and the script. It adopts the script's orphans, and
kills them all when the script ends, when one of them sends it SIGUSR1, or when the command is
interrupted or dies.
"""

import contextlib
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from openreg_tools.fit.sandbox import linux

Result = TypeVar("Result")

_INTERRUPTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_AWAITED = {*_INTERRUPTS, signal.SIGUSR1, signal.SIGCHLD}
_TICK_SECONDS = 15.0


class Interrupted(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def _interrupts() -> set[signal.Signals]:
    """Without those that are ignored, as SIGHUP is under `nohup`."""
    return {each for each in _INTERRUPTS if signal.getsignal(each) != signal.SIG_IGN}


def in_supervisor(work: Callable[[], Result]) -> Result:
    """Gives what `work` returns or raises in a new supervisor process, which may `run_script`."""
    sys.stdout.flush()
    reader, writer = os.pipe()
    command = os.getpid()
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    if (supervisor := os.fork()) == 0:
        _supervise(work, command, writer)
    os.close(writer)
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        os.kill(supervisor, number)

    previous = {each: signal.signal(each, pass_on) for each in _interrupts()}
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    for number, handler in previous.items():
        signal.signal(number, handler)
    os.waitpid(supervisor, 0)
    if received or not answer:
        raise Interrupted(received[0] if received else signal.SIGKILL)
    result = pickle.loads(answer)
    if isinstance(result, Exception):
        raise result
    return result  # type: ignore[no-any-return]


def _supervise(work: Callable[[], object], command: int, writer: int) -> NoReturn:
    try:
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGTERM)
        if os.getppid() == command:
            try:
                result = work()
            except Exception as error:
                result = error
            with open(writer, "wb") as pipe:
                pickle.dump(result, pipe)
    finally:
        os._exit(0)


def run_script(
    prepare: Callable[[], None], command: list[str], tick: Callable[[], None]
) -> tuple[int, int | None]:
    """Gives the script's process id and its status, which is None if the dry run stopped it.

    `prepare` runs in the script's process first. Its `OSError` is raised here. `tick` is called
    now and then while the script runs.
    """
    reader, writer = os.pipe()
    if (script := os.fork()) == 0:
        _execute(prepare, command, writer)
    os.close(writer)
    try:
        with open(reader) as pipe:
            if failure := pipe.read():
                raise OSError(failure)
        return script, _wait_for(script, tick)
    finally:
        _kill_descendants()


def _execute(prepare: Callable[[], None], command: list[str], writer: int) -> NoReturn:
    try:
        prepare()
        linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
        os.execv(command[0], command)
    except OSError as error:
        os.write(writer, str(error).encode(errors="replace"))
    except Exception:
        os.write(writer, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(1)


def _wait_for(script: int, tick: Callable[[], None]) -> int | None:
    while True:
        received = signal.sigtimedwait(
            {*_interrupts(), signal.SIGUSR1, signal.SIGCHLD}, _TICK_SECONDS
        )
        if received is None:
            tick()
            continue
        number = received.si_signo
        if number == signal.SIGUSR1:
            return None
        if number != signal.SIGCHLD:
            raise Interrupted(number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0] != 0:
            if ended[0] == script:
                return os.waitstatus_to_exitcode(ended[1])


def _children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            _, parent, *_ = path.read_bytes().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                found.append(int(path.parent.name))
    return found


def _kill_descendants() -> None:
    """Each generation becomes this process's children as the one before it dies."""
    while children := _children():
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)
