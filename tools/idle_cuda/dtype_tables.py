"""Writes the two tables of dtypes on which CUDA's kernels and the CPU's disagree.

`make dtypes` runs it on the idle runtime. A dtype is listed for an overload only if CUDA treats all
of its calls alike. The others are printed, and need a row with `when`, written by hand.
"""

import argparse
import sys
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from recorder.outcome import describe
from recorder.sweeps.samples import DTYPES

from idle_cuda.dtype_trials import Size, Trial, Trials, try_everything

_ROOT = Path(__file__).parents[2]
_HEADER = "# `make dtypes` writes this file, from torch's CUDA backend. Do not edit it.\n"

#: For each dtype that is listed, from which size the entry holds.
Entry = tuple[tuple[str, Size], ...]


def _refused_from(trials: set[Trial]) -> Size | None:
    smallest = max((each.size + 1 for each in trials if each.cuda_runs), default=Size.Empty)
    differing = [each.size for each in trials if each.cpu_runs and each.size >= smallest]
    return min(differing, default=None)


def _taken_from(trials: set[Trial]) -> Size | None:
    differs = any(not each.cpu_runs for each in trials)
    return Size.Empty if differs and all(each.cuda_runs for each in trials) else None


def _entries(trials: Trials, decide: Callable[[set[Trial]], Size | None]) -> dict[str, Entry]:
    """An operator stands for all of its overloads, unless those that were seen disagree."""
    by_operator: dict[str, list[str]] = defaultdict(list)
    for overload in trials:
        name = overload.partition(".")[0]
        by_operator[name if name.endswith("__") else name.removesuffix("_")].append(overload)

    def entry_of(overloads: list[str]) -> Entry:
        merged = {
            dtype: {trial for each in overloads for trial in trials[each].get(dtype, ())}
            for dtype in map(describe, DTYPES)
        }
        decided = {dtype: decide(each) for dtype, each in merged.items()}
        return tuple((dtype, size) for dtype, size in decided.items() if size is not None)

    entries = {}
    for name, overloads in by_operator.items():
        own = {overload: entry_of([overload]) for overload in overloads}
        together = entry_of(overloads)
        is_alike = {dtype for each in own.values() for dtype, _ in each} <= set(dict(together))
        entries.update({name: together} if is_alike else own)
    return entries


def _table(entries: dict[str, Entry], field: str, why: str) -> str:
    rows: dict[tuple[tuple[str, ...], Size], list[str]] = defaultdict(list)
    for op, entry in sorted(entries.items()):
        for size in Size:
            if dtypes := tuple(dtype for dtype, smallest in entry if smallest == size):
                rows[dtypes, size].append(f'"{op}?"')
    text = _HEADER + "\n"
    for number, ((dtypes, size), ops) in enumerate(rows.items()):
        lines = [f"- ops: [{', '.join(ops)}]", f"  {field}: [{', '.join(dtypes)}]"]
        if size != Size.Empty:
            lines.append(f"  when: sizeOf(inputs) >= Size::{size.name}")
        lines.append("  why: *why" if number else f"  why: &why {why}")
        text += "".join(
            textwrap.fill(each, 100, subsequent_indent=" " * 8) + "\n" for each in lines
        )
    return text


def tables(trials: Trials) -> dict[Path, str]:
    return {
        _ROOT / "csrc/simulator/cuda_rules/tables/dtypes.yaml": _table(
            _entries(trials, _refused_from), "refuses", "Only the CPU has a kernel for these."
        ),
        _ROOT / "csrc/aten/rules/dtypes.yaml": _table(
            _entries(trials, _taken_from), "takes", "Only CUDA has a kernel for these."
        ),
    }


def print_undecided(trials: Trials) -> None:
    for overload, by_dtype in sorted(trials.items()):
        dtypes = [
            dtype
            for dtype, each in by_dtype.items()
            if any(trial.cuda_runs != trial.cpu_runs for trial in each)
            and _refused_from(each) is None
            and _taken_from(each) is None
        ]
        if dtypes:
            print(f"{overload} depends on more than its dtype, in: {', '.join(dtypes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if outdated")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.autograd.set_multithreading_enabled(False)
    # torch's shortcuts for a few shapes.
    torch.backends.python_native.triton.disable()  # type: ignore[attr-defined]
    torch.manual_seed(0)
    trials = try_everything()
    print_undecided(trials)
    for path, text in tables(trials).items():
        if not options.check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is outdated. Run `make dtypes`.")


if __name__ == "__main__":
    main()
