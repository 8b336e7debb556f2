"""Runs `python -m openreg` as on a host that allows less: `hosts.py HOST ARGUMENT...`."""

import contextlib
import errno
import os
import sys

from openreg_tools.fit.sandbox import linux

PR_CAPBSET_DROP, CAP_SYS_ADMIN = 24, 21
UNSHARE = {"x86_64": [272], "aarch64": [97]}
LANDLOCK = {"x86_64": [444], "aarch64": [444]}

host, *arguments = sys.argv[1:]
if host == "unprivileged":
    with contextlib.suppress(PermissionError):  # Only root has it to lose.
        linux.prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN)
if host in ("container", "bare"):  # As Docker's default profile does.
    linux.answer_calls(UNSHARE, errno.EPERM)
if host == "bare":
    linux.answer_calls(LANDLOCK, errno.ENOSYS)
os.execv(sys.executable, [sys.executable, "-m", "openreg", *arguments])
