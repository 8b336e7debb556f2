"""What `openreg fit` promises for each piece of advice, against a dry run that follows it."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

from benchmarks.table import header, row

GIB = 2**30
ROOT = Path(__file__).parents[1]
# Each script of `advised.py`, with a capacity in which it does not fit.
MEMORY = {
    "llama": "12GiB",
    "qwen_with_lora": "14GiB",
    "gpt2": "12GiB",
    "vit": "8GiB",
    "unet": "12GiB",
}


def _fit(memory: str, *arguments: str) -> tuple[dict[str, Any], list[int]]:
    """The report, and the peaks that the script printed."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        command = [sys.executable, "-m", "openreg", "fit", "--gpu", "a100", "--memory", memory]
        command += ["--steps", "1000", "--json", str(path), "-m", "benchmarks.advised", *arguments]
        run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if run.returncode not in (0, 1):
            raise RuntimeError(run.stdout + run.stderr)
        printed = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
        return json.loads(path.read_text()), [each["peak_allocated"] for each in printed]


def _least_expandable(script: str, low: int, high: int) -> int:
    """A dry run only works out what expandable segments reserve, so the reference is asked."""
    command = [sys.executable, "-m", "idle_cuda", "a100", "-m", "benchmarks.least_memory"]
    env = os.environ | {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "tools"), env.get("PYTHONPATH")]))
    arguments = script, str(low), str(high)
    return int(subprocess.check_output([*command, *arguments], cwd=ROOT, env=env))


def savings(script: str) -> list[tuple[str, int, int]]:
    """The names of each advice's changes, and the bytes that it promised and that it saved."""
    before, _ = _fit(MEMORY[script], script)
    skipped = {"expandable_segments"}  # It changes what is reserved, and not what is allocated.
    followed, found = [], []
    for advice in before["advice"]:
        changes = {each["name"]: each["value"] for each in advice["changes"]}
        can_follow = "8bit_optimizer" not in changes or importlib.util.find_spec("bitsandbytes")
        if can_follow and changes.keys() - skipped:
            followed.append((changes, advice["saves"]))
        elif changes.keys() == skipped and torch.version.cuda:
            least = _least_expandable(script, before["peak_allocated"], before["peak_reserved"])
            found.append((", ".join(changes), advice["saves"], before["peak_reserved"] - least))
    _, peaks = _fit("500GiB", script, *(json.dumps(changes) for changes, _ in followed))
    return found + [
        (", ".join(changes), promised, before["peak_allocated"] - peak)
        for (changes, promised), peak in zip(followed, peaks, strict=True)
    ]


def report(budget: float) -> None:
    header("Advice of a dry run, followed", "Promised, GiB", "Saved, GiB", "Error")
    for script in MEMORY:
        for names, promised, saved in savings(script):
            figures = f"{promised / GIB:.2f}", f"{saved / GIB:.2f}", f"{saved / promised - 1:+.1%}"
            row(f"{script}: {names}", *figures)
