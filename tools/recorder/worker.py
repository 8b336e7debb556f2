"""The process that runs probes.

It writes a line of JSON with its kind's names, then a line for each outcome. It stops early, with
status 0, once the process is unfit for another probe; the supervisor then starts a new one.
"""

import importlib
import json
import os
import random
import resource
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any, NoReturn

import torch

from . import undecided
from .outcome import attempt, first_words
from .probes import Probe, Selection, Unavailable, probes_of
from .recording import IDLE_DRIVER
from .sweeps import SWEEPS, TOO_LARGE_TO_COMPUTE

SECONDS_PER_PROBE = 60
SECONDS_TO_START = 300
_IDLE_HOST_MEMORY = 6 << 30


def _driver() -> str:
    if undecided.IS_IDLE:
        return IDLE_DRIVER
    if "openreg" in sys.modules:
        return "none"
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=30).split()[0]
    except (OSError, IndexError, subprocess.SubprocessError):
        return "unknown"


def _machine() -> dict[str, Any]:
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU")
    return {
        "card": torch.cuda.get_device_name(),
        "driver": _driver(),
        "torch": str(torch.__version__),
        "simulated": undecided.IS_IDLE or "openreg" in sys.modules,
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


def _outcome(probe: Probe, kind: str) -> dict[str, Any]:
    if kind in SWEEPS:  # Each of its calls says for itself what is undecided.
        try:
            return {"calls": probe.run()}
        except Exception as error:
            return {"raised": type(error).__name__, "text": first_words(str(error))}
    watch = undecided.Watch()
    return attempt(probe.run) | watch.fields()


def work(task: str, start: int, selection: Selection, log: Path) -> NoReturn:
    """Describes the machine, or runs the kind named `task` from its probe number `start`."""

    def send(message: Any) -> None:
        with log.open("a") as file:
            file.write(json.dumps(message) + "\n")

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if undecided.IS_IDLE:  # The host may size its own memory by values that no kernel wrote.
        resource.setrlimit(resource.RLIMIT_DATA, (_IDLE_HOST_MEMORY, _IDLE_HOST_MEMORY))
    warnings.simplefilter("ignore")
    signal.alarm(SECONDS_TO_START)  # With no handler, it ends even a process that hangs in C++.
    if task == "machine":
        send(_machine())
        os._exit(0)
    try:
        probes = list(filter(selection.has, probes_of(task)))
    except Unavailable as reason:
        sys.exit(str(reason))
    if task in TOO_LARGE_TO_COMPUTE and "openreg" in sys.modules:
        importlib.import_module("openreg.tooling.tests").skip_large_kernels()
    send([probe.name for probe in probes])
    for probe in probes[start:]:
        signal.alarm(SECONDS_PER_PROBE)
        if probe.alone:
            send(_outcome(probe, task))
            break
        random.seed(0)
        torch.default_generator.manual_seed(0)
        torch.cuda.manual_seed(0)
        outcome = _outcome(probe, task)
        if not _device_is_usable():
            send(outcome | {"left the device unusable": True})
            break
        send(outcome)
    os._exit(0)  # Destructors may abort on a failed device, which would read as a crash.
