"""A process that loads the backend, and answers one request at a time.

A request is the name of a `_Worker` method, its time limit and its arguments.
"""

import contextlib
import faulthandler
import gc
import os
import platform
import re
import resource
import sys
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

from openreg_tools.check.names import TORCH, Check
from openreg_tools.check.results import Inapplicable, Row, Status, is_not_implemented
from openreg_tools.check.target import Target


def _failure(check: Check, error: BaseException) -> Row:
    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, AssertionError) and not str(error):
        message = f"This does not hold: {frames[-1].line}"
    elif type(error) in (AssertionError, NotImplementedError) and str(error):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}"
    # The traceback starts at the check.
    start = next((i for i, frame in enumerate(frames) if frame.name == check.function), 0)
    details = "".join(traceback.format_exception(error, limit=start - len(frames)))
    status = Status.NOT_IMPLEMENTED if is_not_implemented(error) else Status.WRONG
    return Row(check, status, message, details)


class _Worker:
    """It imports torch only on request, so that a failure to load is an answer like any other."""

    def load(self, target: Target) -> dict[str, Any]:
        import torch

        count = target.load()
        # The CPU has all of float32's digits. torch's test harness locks the public flag.
        torch._C._set_cudnn_allow_tf32(False)
        warnings.simplefilter("ignore")
        self.device = torch.device(target.device_type, 0)
        versions = {"torch": str(torch.__version__), "python": platform.python_version()}
        return {"versions": versions, "device_count": count}

    def collect(self, patterns: list[str]) -> list[Check]:
        from openreg_tools.check import registry

        return registry.collect(patterns)

    def loaded_files(self) -> set[Path]:
        """The modules and shared libraries that make up torch and the backend."""
        modules = [
            vars(each).get("__file__")
            for each in list(sys.modules.values())
            if isinstance(each, ModuleType)
        ]
        libraries = re.findall(r"/.*\.so\b.*", Path("/proc/self/maps").read_text())
        return {Path(each) for each in (*modules, *libraries) if each and os.path.isfile(each)}

    def open_torch_tests(self, path: Path) -> list[str]:
        """Gives the names of the file's tests for the device."""
        from openreg_tools.check.torch_tests import loading

        self.torch_tests = loading.load(path, self.device.type)
        return list(self.torch_tests)

    def run(self, check: Check, rank: int, folder: str) -> tuple[Row, bool]:
        """The result, and whether this process can run another check."""
        from openreg_tools.check import registry, testing

        place: contextlib.AbstractContextManager[Any] = contextlib.nullcontext(self.device)
        if check.runs_on_ranks:
            place = testing.as_rank(self.device.type, rank, folder)
        try:
            with place as device:
                if check.area == TORCH:
                    registry.run_function(self.torch_tests[check.arguments[0]], device)
                else:
                    registry.run(check, device)
        except Inapplicable as reason:
            return Row(check, Status.SKIPPED, str(reason)), self._recover()
        except Exception as error:
            row = _failure(check, error)
        else:
            return Row(check, Status.PASSED), True
        gc.collect()  # The traceback's frames may hold all of the device's memory, in a cycle.
        return row, self._recover()

    def _recover(self) -> bool:
        """False after a sticky error of the device, or inside a group that a check abandoned."""
        import torch

        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return False
        try:
            torch.accelerator.set_device_index(0)
            torch.accelerator.synchronize()
        except Exception as error:
            return is_not_implemented(error)
        return True


def main() -> None:
    connection = Connection(int(sys.argv.pop()))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    worker = _Worker()
    answer: tuple[Any, str | None]  # A value, or an error.
    while True:
        try:
            method, limit, arguments = connection.recv()
        except EOFError:
            return
        # This shows where a check hangs, and ends the process even if the command has gone.
        faulthandler.dump_traceback_later(limit, exit=True)
        try:
            answer = getattr(worker, method)(*arguments), None
        except Exception as error:
            is_ours = type(error) is LookupError
            answer = None, str(error) if is_ours else traceback.format_exc(limit=-3).rstrip()
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.flush()
        connection.send(answer)
