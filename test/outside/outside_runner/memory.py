"""A pytest plugin for suites that run out of memory on purpose: frees what earlier tests held.

Otherwise the garbage collector's timing would decide which cases fit, and the counts would vary.
"""

import gc
import sys

import pytest


def pytest_collection_finish() -> None:
    gc.freeze()  # Later collections then pass over the imported libraries, and are quick.


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    # pytest keeps the last failure for a debugger, and with it that test's tensors.
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.accelerator.empty_cache()
