"""The process that runs probes.

It writes a line of JSON with its kind's names, then a line for each outcome. It stops early, with
status 0, once the process is unfit for another probe; the supervisor then starts a new one.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any, NoReturn

import torch

from .outcome import attempt
from .probes import Unavailable, probes_of

SECONDS_PER_PROBE = 60
SECONDS_TO_START = 300


def _driver() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=30).split()[0]
    except (OSError, IndexError, subprocess.SubprocessError):
        return "unknown"


def _machine() -> dict[str, Any]:
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU")
    simulated = "openreg" in sys.modules
    return {
        "card": torch.cuda.get_device_name(),
        "driver": "none" if simulated else _driver(),
        "torch": str(torch.__version__),
        "simulated": simulated,
    }


def _device_is_usable() -> bool:
    """Also returns cached memory, so that the next probe starts as it would in a new process."""
    try:
        torch.rand(1, device="cuda")  # A failed capture can leave the generator capturing.
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
    except Exception:
        return False
    return True


def work(task: str, start: int, log: Path) -> NoReturn:
    """Describes the machine, or runs the kind named `task` from its probe number `start`."""

    def send(message: Any) -> None:
        with log.open("a") as file:
            file.write(json.dumps(message) + "\n")

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    signal.alarm(SECONDS_TO_START)  # With no handler, it ends even a process that hangs in C++.
    if task == "machine":
        send(_machine())
        os._exit(0)
    try:
        probes = probes_of(task)
    except Unavailable as reason:
        sys.exit(str(reason))
    send([probe.name for probe in probes])
    for probe in probes[start:]:
        signal.alarm(SECONDS_PER_PROBE)
        if probe.alone:
            send(attempt(probe.run))
            break
        torch.default_generator.manual_seed(0)
        torch.cuda.manual_seed(0)
        outcome = attempt(probe.run)
        if not _device_is_usable():
            send(outcome | {"left the device unusable": True})
            break
        send(outcome)
    os._exit(0)  # Destructors may abort on a failed device, which would read as a crash.
