"""Starts workers and collects their outcomes, so that a probe that crashes loses no other."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .probes import Selection, Unavailable
from .recording import RecorderError, Recording
from .sweeps import SWEEPS

_SETTINGS = {"PYTHONHASHSEED": "0"}  # OpInfo draws some samples from sets.
# cuDNN's workspaces depend on its release and on timing, so the sweeps leave them out.
_SWEEP_SETTINGS = {"CUDNN_CONV_WSCAP_DBG": "0"}


def _run_worker(task: str, selection: Selection, start: int = 0) -> tuple[Any, list[Any], int]:
    """Returns the worker's first message, its later ones, and its exit status."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "messages")
        log.touch()
        chosen = json.dumps(dataclasses.asdict(selection))
        settings = _SETTINGS | (_SWEEP_SETTINGS if task in SWEEPS else {})
        worker = subprocess.run(
            [sys.executable, Path(__file__).parent, "_worker", task, str(start), chosen, log],
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        # What follows the last newline is empty, or was cut short by a crash.
        messages = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    if not messages:
        last_line = worker.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(last_line or f"the worker ended with status {worker.returncode}")
    return messages[0], messages[1:], worker.returncode


def _crash(status: int) -> dict[str, str]:
    if status == -signal.SIGALRM:
        return {"crashed": "timed out"}
    return {"crashed": f"signal {-status}" if status < 0 else f"exit status {status}"}


def _record_kind(kind: str, selection: Selection, recording: Recording) -> None:
    done = 0
    while True:
        names, outcomes, status = _run_worker(kind, selection, done)
        if done + len(outcomes) < len(names) and (status != 0 or not outcomes):
            outcomes.append(_crash(status))
        recording.outcomes.setdefault(kind, {}).update(zip(names[done:], outcomes, strict=False))
        done += len(outcomes)
        if done == len(names):
            return


def record(kinds: list[str], selection: Selection, output: Path) -> None:
    """Runs the probes of `kinds`. Saves after each kind, so an interruption keeps those before."""
    try:
        machine, _, _ = _run_worker("machine", selection)
    except Unavailable as reason:
        raise RecorderError(f'cannot use "cuda": {reason}') from None
    recording = Recording(**machine)
    recording.save(output)
    print(recording.title(), flush=True)
    for kind in kinds:
        began = time.monotonic()
        try:
            _record_kind(kind, selection, recording)
        except Unavailable as reason:
            recording.skipped[kind] = str(reason)
            print(f"{kind}: skipped: {reason}", flush=True)
        else:
            outcomes = recording.outcomes[kind].values()
            crashes = sum("crashed" in outcome for outcome in outcomes)
            seconds = time.monotonic() - began
            print(f"{kind}: {len(outcomes)} probes, {crashes} crashed, {seconds:.0f} s", flush=True)
        recording.save(output)
    print(f"Wrote {sum(map(len, recording.outcomes.values()))} outcomes to {output}")
