"""Starts a dry run, stops it when it has seen enough, and writes down what it found."""

import contextlib
import gc
import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from openreg import _C
from openreg._C import fit
from openreg._simulator import memory_report
from openreg._simulator.cuda_mode.kernels import take_substitutions
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.fit import (
    DryRunRequest,
    compiled,
    endings,
    labels,
    launchers,
    modules,
    offloading,
    ranks,
    saving,
    sizes,
)
from openreg._simulator.fit.placement import Placement
from openreg._simulator.fit.progress import Progress
from openreg._simulator.fit.repeats import Repeats
from openreg._simulator.fit.timeline import Timeline

_MOST_LINES = 20
# A script that is refused the same request this often is skipping its batches, and not shrinking.
_MOST_REPEATS = 20
_STILL_RISING = (
    "The peak was still rising, as it does with longer samples or a leak. --steps N runs further."
)


class DryRun:
    def __init__(self, request: DryRunRequest) -> None:
        self._request = request
        self._patches = Patches()  # Never undone.
        self._notes: dict[str, None] = {}
        self._progress = Progress()
        self._timeline = Timeline(Repeats(self._note))
        self._placement = Placement(request.may_offload, self._note)
        self._failure: str | None = None
        self._has_been_steady = False
        self._start_time = time.time()

    def start(self) -> None:
        request, patches = self._request, self._patches
        fit.start(request.folder, request.context_size, request.raises)
        if request.draws:
            memory_report.record()
        modules.install()
        labels.install(self._note)
        self._timeline.install(patches)
        self._placement.install(patches)
        offloading.install(patches, self._progress.optimizers, self._note)
        ranks.install(patches)
        launchers.install(patches, self._note)
        compiled.install(patches, self._fail)
        for module in (saving, sizes):
            module.install(patches)
        endings.install(patches, self._fail, lambda: self._write("the script ended"))
        self._progress.watch_new_optimizers(patches)
        register_optimizer_step_post_hook(compiled.untraced(self._after_step))
        fit.on_repeated_shortage(_MOST_REPEATS, self._give_up)

    def _note(self, text: str) -> None:
        self._notes[text] = None

    def _fail(self, cause: str) -> None:
        self._failure = self._failure or cause

    def _give_up(self) -> None:
        if self._progress.steps == 0:
            self._fail("running out of memory again and again")
            self._stop("it made no progress")

    def _after_step(self, optimizer: torch.optim.Optimizer, *arguments: object) -> None:
        progress, peak = self._progress, fit.sum_of_peaks()
        if peak == 0:
            return
        if labels.is_in_step():
            progress.note_inner_step(optimizer)
            return
        progress.note_step(optimizer, peak)
        self._own_file(".steps").write_text(str(progress.steps))
        if progress.steps == 1:
            self._own_file(".training").touch()
        if self._request.steps is not None:
            if progress.steps >= self._request.steps:
                self._stop_with_the_others(f"it reached optimizer step {progress.steps}")
        elif progress.is_steady():
            self._stop_with_the_others(f"the peak was steady at optimizer step {progress.steps}")
        elif progress.has_trained_long_enough():
            if progress.is_rising():
                self._note(_STILL_RISING)
            self._stop_with_the_others(f"its time was up at optimizer step {progress.steps}")
        elif progress.has_waited_in_vain():
            if progress.count_unused():
                self._fail("an optimizer that never stepped")
            self._stop_with_the_others(f"the peak was steady at optimizer step {progress.steps}")

    def _stop_with_the_others(self, reason: str) -> None:
        """Goes on while another process is training towards its peak, which may need this one."""
        if not self._has_been_steady and self._are_others_training():
            self._has_been_steady = True
            self._write(reason, is_cut_short=True)
        if not self._are_others_training():
            self._stop(reason)

    def _are_others_training(self) -> bool:
        ids = {int(each.stem) for each in Path(self._request.folder).glob("*.training")}
        return any(Path("/proc", str(each), "cwd").exists() for each in ids - {os.getpid()})

    def _stop(self, reason: str) -> NoReturn:
        """Ends every process of the run, without unwinding."""
        gc.disable()  # It would walk the script's whole heap, again and again.
        self._write(reason, is_cut_short=True)
        os.kill(self._request.supervisor, signal.SIGUSR1)
        while True:
            threading.Event().wait()

    def _own_file(self, suffix: str) -> Path:
        return Path(self._request.folder, f"{os.getpid()}{suffix}")

    def _write(self, reason: str, is_cut_short: bool = False) -> None:
        take_substitutions()  # A dry run tests no kernel, so these would tell nothing.
        if _C.in_bad_fork() or not (_C.is_initialized() or self._failure):
            return
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()
        labels.label_models()
        findings = {
            "stopped": reason,
            "is_cut_short": is_cut_short,
            "failure": self._failure,
            "steps": self._progress.steps,
            "unused_optimizers": self._progress.count_unused(),
            "devices": [_describe(*each) for each in fit.histories().items()],
            "timeline": self._timeline.describe(),
            "guesses": _describe_guesses(),
            "expandable_slack": fit.expandable_slack(),
            "has_skipped_collectives": ranks.has_skipped_collectives,
            "notes": list(self._notes),
            "lifetime": [self._start_time, time.time()],
            "visible_devices": os.environ.get("CUDA_VISIBLE_DEVICES"),
            **self._describe_shortages(),
        }
        if self._request.draws and findings["devices"]:
            memory_report.write_memory_plot(self._own_file(".html"))
        self._own_file(".part").write_text(json.dumps(findings))
        self._own_file(".part").replace(self._own_file(".json"))
        self._own_file(".training").unlink(missing_ok=True)

    def _describe_shortages(self) -> dict[str, Any]:
        shortages, progress = fit.shortages(), self._progress
        has_trained = progress.steps > 0 or not progress.has_had_optimizer
        has_recovered = shortages.raised == 0 or (shortages.has_allocated_since and has_trained)
        overdrawn = shortages.first_overdrawn
        ran_out = overdrawn and {"line": overdrawn.line, "bytes": overdrawn.size}
        return {
            "has_recovered": has_recovered,
            "has_offloaded": self._placement.has_offloaded,
            "ran_out": ran_out or self._placement.overdrawn,
            "ran_out_module": overdrawn.module if overdrawn else 0,
        }


def _describe(index: int, history: fit.DeviceHistory) -> dict[str, Any]:
    by_use = dict.fromkeys(fit.Use.__members__, 0)
    by_line: Counter[tuple[str, str]] = Counter()
    by_holder: Counter[tuple[int, str, str]] = Counter()
    allocations, peak = history.allocations, history.peak_time
    for each in allocations:
        if each.start <= peak and (each.end == 0 or peak < each.end):
            by_use[each.use.name] += each.size
            by_line[each.line, each.use.name] += each.size
            # A module may have been dropped before it got a name.
            module = each.module if modules.numbered[each.module].model else 0
            by_holder[module, "" if module else each.line, each.use.name] += each.size
    return {
        "index": index,
        "peak_allocated": history.peak_allocated,
        "peak_reserved": history.peak_reserved,
        "uses": by_use,
        "lines": [
            {"line": line, "use": use, "bytes": size}
            for (line, use), size in by_line.most_common(_MOST_LINES)
        ],
        "holders": [(*holder, size) for holder, size in by_holder.items()],
        "own_limit": fit.own_limit(index),
        "peak_time": peak,
        "allocations": [_describe_allocation(each) for each in allocations],
    }


def _describe_allocation(each: fit.Allocation) -> list[Any]:
    """In the order of `openreg_tools.fit.history.Allocation`."""
    lifetime = [each.start, each.end, each.requested, each.stream]
    return [*lifetime, each.module, each.use.name, each.follows_weights, each.source]


def _describe_guesses() -> list[dict[str, Any]]:
    """The most recent comes last."""
    return [
        {"line": each.line, "operator": each.operator, "kind": each.kind.name, "count": each.count}
        for each in sorted(fit.guesses(), key=lambda each: each.latest)
    ]
