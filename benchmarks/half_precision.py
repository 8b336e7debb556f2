"""Half precision on the device, against float32 and half precision on the CPU."""

import itertools
import statistics

import torch

from benchmarks import footprint, speed, workloads
from benchmarks.table import header, row
from benchmarks.workloads import Step

PRECISIONS = ("bfloat16", "float16", "autocast")
MODELS = {"Transformer": "transformer", "CNN": "cnn"}


def _ratios(steps: list[Step], budget: float) -> list[float]:
    """Of the first step to each of the others, with which it takes turns."""
    for step in steps:
        speed.seconds(step, 2)
    samples = speed.rounds(lambda: [speed.seconds(step, 1) for step in steps], budget)
    return [statistics.median(each[0] / each[i] for each in samples) for i in range(1, len(steps))]


def _training_row(title: str, precision: str, counts: list[int], budget: float) -> None:
    build = getattr(workloads, MODELS[title])
    ours, wide, narrow = build("openreg", precision), build("cpu"), build("cpu", precision)
    over_wide, over_narrow = [], []
    for count in counts:
        torch.set_num_threads(count)
        over_wide += _ratios([ours, wide], budget)
        # One step, since it can take many seconds. A fast one is repeated.
        slowest = speed.seconds(narrow, 1)
        over_narrow.append(
            speed.fastest(ours) / (slowest if slowest > 1 else speed.fastest(narrow))
        )
    peak = footprint.training_peak_ratio(MODELS[title], precision)
    row(f"{title}, {precision}", *(f"{ratio:.2f}" for ratio in (*over_wide, *over_narrow, peak)))


def report(budget: float) -> None:
    columns = speed.thread_columns()
    header(
        "Training step (targets: 1.25 over float32, and 1.0 for memory)",
        *(f"Over the CPU's {kind}, {each}" for kind in ("float32", "own") for each in columns),
        "Peak resident memory over the CPU's float32",
    )
    for title, precision in itertools.product(MODELS, PRECISIONS):
        _training_row(title, precision, list(columns.values()), budget)

    header("Over the faster of the CPU's float32 and bfloat16", "Target", *columns)
    decoders = (("openreg", "bfloat16"), ("cpu", "float32"), ("cpu", "bfloat16"))
    steps = list(itertools.starmap(workloads.llama_decode, decoders))
    ratios = []
    for count in columns.values():
        torch.set_num_threads(count)
        ratios.append(f"{max(_ratios(steps, budget)):.2f}")
    row("decode of 135M parameters in bfloat16", 1.05, *ratios)
