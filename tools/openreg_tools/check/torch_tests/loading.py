"""In a worker: imports one file of PyTorch's tests, and runs those for the device."""

import functools
import importlib.util
import os
import re
import sys
import unittest
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from openreg_tools.check.results import Inapplicable


def harness_settings(device_type: str) -> dict[str, str]:
    """What must be set before torch's harness is imported."""
    # The harness takes any `CI` for PyTorch's own, where it skips some tests and needs xmlrunner.
    return {"PYTORCH_TESTING_DEVICE_ONLY_FOR": device_type, "CI": ""}


class _Result(unittest.TestResult):
    """Keeps the first exception itself, where the base keeps its text."""

    error: BaseException | None = None

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self.error = self.error or err[1]

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err is not None:
            self.addError(test, err)


def _run(case: type[unittest.TestCase], method: str) -> None:
    result = _Result()
    with warnings.catch_warnings():
        warnings.resetwarnings()  # Tests count them.
        unittest.TestSuite([case(method)]).run(result)
    if result.error is not None:
        raise (
            result.error
            if isinstance(result.error, Exception)
            else RuntimeError(repr(result.error))
        )
    if result.unexpectedSuccesses:
        raise AssertionError("PyTorch marks it as an expected failure, but it passes.")
    if result.skipped:
        raise Inapplicable(result.skipped[0][1])


def load(path: Path, device_type: str) -> dict[str, Callable[[], None]]:
    """Its tests, by `Class.method`. A process should load one file: each changes torch's state."""
    os.environ.update(harness_settings(device_type))
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    from torch.testing._internal.common_device_type import DeviceTypeTestBase

    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    cases = {
        name: case
        for name, case in sorted(vars(module).items())
        if isinstance(case, type)
        and issubclass(case, DeviceTypeTestBase)
        and case.device_type in (device_type, "privateuse1")
    }
    return {
        # A pattern could not name a test with these characters.
        re.sub(r"[\s\[\]]", "_", f"{name}.{method}"): functools.partial(_run, case, method)
        for name, case in cases.items()
        for method in unittest.defaultTestLoader.getTestCaseNames(case)
    }
