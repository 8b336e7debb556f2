"""Starts a dry run, decides when it has seen enough, and writes down what it found."""

import atexit
import contextlib
import functools
import json
import multiprocessing
import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from openreg import _C
from openreg._C import fit
from openreg._simulator import memory_report
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.fit import UNLIMITED, Request, capacity, files, labels, ranks

# The peak is steady once this many optimizer steps in a row have not raised it.
_STEADY_STEPS = 3


class DryRun:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._patches = Patches()  # Never undone.
        self._notes: dict[str, None] = {}
        self._peaks: list[object] = []  # After each optimizer step.

    def start(self) -> None:
        # Segments that grow leave no gaps, so the fixed ones that stand in for them get no limit.
        fit.start(UNLIMITED if fit.expands_segments() else self._request.room)
        capacity.install(self._patches, self._request)
        labels.install(self._patches, self._note)
        files.install(self._patches, self._stop)
        ranks.install(self._patches, self._note)
        self._run_compiled_code_eagerly()
        register_optimizer_step_post_hook(self._after_step)
        atexit.register(self._write, "the script ended")

    def _note(self, text: str) -> None:
        self._notes[text] = None

    def _run_compiled_code_eagerly(self) -> None:
        compile_later = torch.compile

        @functools.wraps(compile_later)
        def compile_never(*args: Any, **kwargs: Any) -> Any:
            torch.compiler.set_stance("force_eager")
            self._note(
                "Compiled code ran eagerly, so its share is an estimate. "
                "Fused, it usually needs less."
            )
            return compile_later(*args, **kwargs)

        self._patches.set(torch, "compile", compile_never)

    def _after_step(self, optimizer: torch.optim.Optimizer, *arguments: object) -> None:
        accounts = fit.accounts(False)
        if not accounts or labels.is_in_step():  # One optimizer may call another.
            return
        self._peaks.append([(each.allocated, each.reserved) for each in accounts.values()])
        steps, wanted = len(self._peaks), self._request.steps
        if steps == wanted:
            self._stop(f"it reached optimizer step {steps}")
        is_steady = steps > _STEADY_STEPS and self._peaks[-1] == self._peaks[-1 - _STEADY_STEPS]
        if is_steady and wanted is None:
            self._stop(f"the peak was steady at optimizer step {steps}")

    def _stop(self, reason: str) -> NoReturn:
        """Without unwinding, since a script's handlers and `finally` blocks may save."""
        self._write(reason)
        memory_report.write_if_requested()
        for child in multiprocessing.active_children():
            child.kill()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()
        os._exit(0)

    def _write(self, reason: str) -> None:
        if _C.in_bad_fork():
            return
        labels.label_models()
        findings = {
            "stopped": reason,
            "steps": len(self._peaks),
            "expandable_segments": fit.expands_segments(),
            "devices": [_describe(*each) for each in fit.accounts(True).items()],
            "guesses": [
                {"line": line, "operator": op, "kind": kind.name, "count": count}
                for (line, op, kind), count in fit.doubts().items()
            ],
            "notes": list(self._notes),
        }
        Path(self._request.folder, f"{os.getpid()}.json").write_text(json.dumps(findings))


def _describe(index: int, account: fit.Account) -> dict[str, Any]:
    by_use = dict.fromkeys(fit.Use.__members__, 0)
    by_line: Counter[tuple[str, str]] = Counter()
    for (line, use), size in account.at_peak.items():
        by_use[use.name] += size
        by_line[line, use.name] += size
    ran_out = account.ran_out and dict(zip(("line", "bytes"), account.ran_out, strict=True))
    return {
        "index": index,
        "peak_allocated": account.allocated,
        "peak_reserved": account.reserved,
        "ran_out": ran_out,
        "uses": by_use,
        "lines": [
            {"line": line, "use": use, "bytes": size}
            for (line, use), size in by_line.most_common(20)
        ],
    }
