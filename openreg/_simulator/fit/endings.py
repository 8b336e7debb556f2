"""The ways in which a process can end or fail without its parent's status showing it."""

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

from openreg._C import fit
from openreg._simulator.cuda_mode.patches import Patches


def _describe(error: BaseException | None) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def install(patches: Patches, fail: Callable[[str], None], end: Callable[[], None]) -> None:
    """`fail` hears what went wrong, perhaps more than once, before `end` is called."""
    show, show_for_thread = sys.excepthook, threading.excepthook
    bootstrap, exit_now = BaseProcess._bootstrap, os._exit  # type: ignore[attr-defined]

    def on_error(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        fail(_describe(error))
        show(kind, error, traceback)

    def on_error_in_thread(arguments: threading.ExceptHookArgs) -> None:
        # A library's helper, such as one that looks for updates, may fail without harm.
        if fit.has_this_thread_allocated() and arguments.exc_type is not SystemExit:
            fail(f"{_describe(arguments.exc_value)}, in a thread")
        show_for_thread(arguments)

    @functools.wraps(bootstrap)
    def run_child(*args: Any, **kwargs: Any) -> Any:
        status = bootstrap(*args, **kwargs)
        if status != 0:
            fail(f"status {status}, in a child process")
        return status

    def end_and_exit(status: int) -> None:
        """A forked child of `multiprocessing` leaves this way."""
        try:
            end()
        finally:
            exit_now(status)

    patches.set(sys, "excepthook", on_error)
    patches.set(threading, "excepthook", on_error_in_thread)
    patches.set(BaseProcess, "_bootstrap", run_child)
    patches.set(os, "_exit", end_and_exit)
    atexit.register(end)
