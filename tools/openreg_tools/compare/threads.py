"""Gives every new thread a dispatch mode, since torch keeps those for each thread."""

import _thread
import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


def run_each_within(make_context: Callable[[], AbstractContextManager[Any]]) -> None:
    def within(function: Callable[..., Any]) -> Any:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with make_context():
                return function(*args, **kwargs)

        return run

    thread: Any = threading.Thread
    thread._bootstrap_inner = within(thread._bootstrap_inner)
    start = _thread.start_new_thread
    _thread.start_new_thread = lambda function, *rest: start(within(function), *rest)


def wait_for_all() -> None:
    """As the interpreter does before it exits."""
    threading._shutdown()  # type: ignore[attr-defined]
