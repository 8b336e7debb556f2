"""Tunes without a clock, whose readings would say nothing of a GPU and differ from run to run.

The choice is the first configuration that compiles and fits the card. As on a GPU, trying one runs
it on the real arguments, so a kernel that lacks `reset_to_zero` or `restore_value` shows it.
"""

import functools
import math
import os
import threading
from collections.abc import Callable
from typing import Any

from openreg import _device_module
from openreg._simulator.triton import driver

_SETTING = "OPENREG_AUTOTUNE"
_PASSED, _FAILED = [0.0] * 3, [math.inf] * 3
_replacing_the_clock = threading.RLock()  # Threads share a kernel's tuner.


def tries_all() -> bool:
    value = os.environ.get(_SETTING, "")
    if (word := value.strip().lower()) not in ("", "first", "all"):
        raise RuntimeError(f"{_SETTING} must be first or all, but it is {value!r}.")
    return word == "all"


def _run_once(launch: Callable[[], None], **options: object) -> list[float]:
    launch()
    _device_module.synchronize()  # As timing does, which a graph's capture forbids.
    return _PASSED


def untimed(bench: Any) -> Any:
    @functools.wraps(bench)
    def try_configuration(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        if not driver.is_active():
            return bench(tuner, *args, **kwargs)
        # The tuner makes a new `nargs` for each launch.
        if not tries_all() and vars(tuner).get("_settled_for") is tuner.nargs:
            return _FAILED
        with _replacing_the_clock:
            tuner.do_bench = _run_once
            try:
                outcome = bench(tuner, *args, **kwargs)
            finally:
                del tuner.do_bench
        if outcome is _PASSED:
            tuner._settled_for = tuner.nargs
        return outcome

    return try_configuration


def uncached(check_disk_cache: Any) -> Any:
    """A choice that was kept on disk would keep a later run from trying anything."""

    @functools.wraps(check_disk_cache)
    def tune_again(tuner: Any, key: object, configs: object, tune: Callable[[], None]) -> Any:
        if not driver.is_active():
            return check_disk_cache(tuner, key, configs, tune)
        tune()
        return False

    return tune_again
