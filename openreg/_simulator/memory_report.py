"""`openreg run --memory-report`: a plot of a program's device memory, written as it exits."""

import atexit
import base64
import json
import os
import sys
from pathlib import Path

from openreg import _C
from openreg._C import memory_history
from openreg._integrations.memory_history import history as _history
from openreg._integrations.memory_history.summary import format_size

# The id of the program's first process, a colon, and the page's absolute path.
MEMORY_REPORT_SETTING = "_OPENREG_MEMORY_REPORT"

# A browser cannot draw many more.
_MOST_STEPS = 250_000


def register() -> None:
    if MEMORY_REPORT_SETTING in os.environ:
        record()
        atexit.register(_write_as_requested, os.environ[MEMORY_REPORT_SETTING])


def record() -> None:
    _history._record_memory_history(context="alloc", stacks="python", max_entries=_MOST_STEPS)


def write_memory_plot(path: Path) -> None:
    # torch's `trace_plot` fills this in too, but pickles with Python's default protocol.
    from torch.cuda._memory_viz import _memory_viz_template as template

    data = base64.b64encode(_history._for_viewer(_history._snapshot())).decode()
    files = json.dumps([{"name": "snapshot.pickle", "base64": data}])
    page = template.replace("$VIZ_KIND", repr("Active Memory Timeline"))
    path.write_text(page.replace("$SNAPSHOT", files))


def _write_as_requested(request: str) -> None:
    """A child process that used a device gets a page of its own."""
    first, _, name = request.partition(":")
    if _C.in_bad_fork():
        return
    path = Path(name)
    peaks = memory_history.recorded_peaks()
    if int(first) != os.getpid():
        if not peaks:
            return
        path = path.with_stem(f"{path.stem}.{os.getpid()}")
    for device, peak in (peaks or {0: 0}).items():
        print(
            f"openreg:{device} peak allocated: {format_size(peak)} ({peak} bytes)", file=sys.stderr
        )
    try:
        write_memory_plot(path)
    except OSError as error:
        print(f"openreg: cannot write the memory report: {error}", file=sys.stderr)
    else:
        print(f"openreg: memory report written to {path}", file=sys.stderr)
