"""The dry run of `openreg fit`, against memory that was measured on real GPUs."""

import importlib.util
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.published import liger
from benchmarks.table import header, row

# An RTX 3060 is not listed. This is the nearest card, with the 3060's memory.
RTX_3060 = ("rtx3090", "--memory", "12622168064")


def figures(module: str, card: str, *options: str) -> list[dict[str, Any]]:
    """Each has its `error`, as a fraction of the published figure."""
    command = [sys.executable, "-m", "openreg", "fit", "--gpu", card, "--steps", "1000", *options]
    command += ["-m", f"benchmarks.published.{module}", card]
    # As in the releases of torch that were measured.
    env = os.environ | {"TORCH_CUBLAS_WORKSPACE_CACHE": "1"}
    root = Path(__file__).parents[1]
    run = subprocess.run(command, cwd=root, env=env, stdout=subprocess.PIPE, text=True, check=False)
    if run.returncode not in (0, 1):
        raise RuntimeError(run.stdout)
    found = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
    return [each | {"error": each["ours"] / each["published"] - 1} for each in found]


def report(budget: float) -> None:
    header("Memory of a dry run, against a real GPU's", "Card", "Figures", "Least error", "Most")
    runs = [*(("liger", card) for card in liger.FIGURES), ("gpt", "a100"), ("xmem", *RTX_3060)]
    runs.append(("adapters", "l40s", "--memory", "80GiB"))  # A miss then has a figure too.
    if importlib.util.find_spec("litgpt"):
        runs.append(("lit", "a10g", "--memory", "80GiB"))
    for module, card, *options in runs:
        found = figures(module, card, *options)
        for program, group in itertools.groupby(found, lambda each: each["program"]):
            errors = [each["error"] for each in group]
            row(
                f"{module}, {program}",
                card,
                len(errors),
                f"{min(errors):+.2%}",
                f"{max(errors):+.2%}",
            )
