"""Shows how far a long dry run has come."""

import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

from openreg.tooling.programs import format_size
from openreg_tools.fit import findings


def describe(folder: Path, seconds: float) -> str:
    steps = 0
    for path in folder.glob("*.steps"):
        with contextlib.suppress(ValueError):  # It is being written.
            steps = max(steps, int(path.read_text()))
    reserved = findings.reserved_so_far(folder)
    if reserved == 0:
        state = "the script has not used the GPU yet"
    else:
        stage = f"optimizer step {steps} is done" if steps else "no optimizer step yet"
        state = f"{stage}, with a peak of {format_size(reserved)} reserved so far"
    return f"openreg fit: after {seconds:.0f} s, {state}"


def start(folder: Path) -> Callable[[], None]:
    """Each call of the result prints a line, from what the script has left in `folder`."""
    began = time.monotonic()

    def show() -> None:
        with contextlib.suppress(OSError):  # Nobody may be reading.
            print(describe(folder, time.monotonic() - began), file=sys.stderr, flush=True)

    return show
