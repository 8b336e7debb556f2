"""`nvidia-smi` for the simulated cards. It answers without importing torch, if it can."""

import os
import sys
import uuid
from pathlib import Path

from openreg_tools.smi import readings


def environment() -> dict[str, str]:
    """With it, a program and its children find the command, and the command finds their memory."""
    folders = str(Path(__file__).with_name("bin")), os.environ.get("PATH", os.defpath)
    return {
        "PATH": os.pathsep.join(folders),
        "_OPENREG_PYTHON": sys.executable,
        readings.BOARD_SETTING: f"openreg-{uuid.uuid4().hex}",
    }
