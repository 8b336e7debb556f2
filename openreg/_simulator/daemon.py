"""Tells the library how to start the device process, should `OPENREG_EXECUTOR` ask for one."""

import os
import sys

from openreg._C import daemon

# Its arguments are this process's module path, and then the three numbers that the library adds.
_PROGRAM = """\
import sys
sys.path[:] = sys.argv[1:-3]
from openreg._C import daemon
daemon.serve(*map(int, sys.argv[-3:]))
"""


def register() -> None:
    folders = [os.path.abspath(folder) for folder in sys.path]
    daemon.configure([os.fsencode(w) for w in (sys.executable or "", "-c", _PROGRAM, *folders)])
