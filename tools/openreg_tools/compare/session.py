"""The process that runs the script."""

import functools
import json
import multiprocessing
import os
import runpy
import signal
import sys
import traceback
from pathlib import Path

from openreg_tools.check.target import Target
from openreg_tools.compare import at_start, threads
from openreg_tools.compare.mode import CompareMode
from openreg_tools.compare.report import Report


def _run(kind: str) -> bool:
    """As Python would. Tells whether it succeeded."""
    try:
        if kind == "-m":
            sys.path.insert(0, os.getcwd())
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
        return not stop.code
    except (Exception, KeyboardInterrupt):
        traceback.print_exc()
        return False
    return True


def main() -> None:
    _, encoded, kind, *sys.argv = sys.argv
    options = json.loads(encoded)
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # As any Python program starts.
    target = Target(options["device"], tuple(options["imports"]))
    try:
        target.load()
    except (ImportError, LookupError) as error:
        print(f"openreg compare: cannot load {target.device_type}: {error}", file=sys.stderr)
        sys.exit(2)
    report = Report(target, Path(options["out"]))
    make_mode = functools.partial(CompareMode, target.device_type, options["rtol"], report)
    threads.run_each_within(make_mode)
    process = os.getpid()
    with make_mode():
        succeeded = _run(kind)
        threads.wait_for_all()
    if os.getpid() != process:  # A forked child has run to the script's end.
        sys.exit(0 if succeeded else 1)
    for child in multiprocessing.active_children():
        if not child.daemon:
            child.join()
    notes = Path(json.loads(os.environ[at_start.VARIABLE])[2])
    unseen = sorted(set(notes.read_text().splitlines()))
    notes.unlink()
    sys.exit(report.finish(succeeded, unseen, options["json"] and Path(options["json"])))
