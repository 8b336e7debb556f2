"""The findings: each is printed when it is made, so that a crash loses none."""

import collections
import dataclasses
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from openreg_tools.check.results import printable
from openreg_tools.check.target import Target
from openreg_tools.compare import at_start, reproduction
from openreg_tools.compare.places import Place
from openreg_tools.reference.calls import Snapshot, map_arguments
from openreg_tools.reference.tolerance import Mismatch

FORMAT_VERSION = 1  # It rises when a field is removed or changes its meaning.
_LONGEST_ARGUMENT = 300


class Difference(NamedTuple):
    output: str
    mismatch: Mismatch
    expected: Any  # A tensor or a number.


@dataclasses.dataclass
class Finding:
    """The first call of an operator that differs in a dtype. docs/compare.md has the fields."""

    operator: str
    line: str | None
    library_line: str | None
    backward_of: str | None
    arguments: dict[str, str]
    error: str
    script: str | None
    calls: int = 1

    def render(self, number: int) -> str:
        rows = [
            ("error", self.error),
            ("at", self.line),
            ("in", self.library_line),
            ("during", self.backward_of and f"{self.backward_of}, the backward of that line"),
            *self.arguments.items(),
            ("script", self.script),
        ]
        width = max(len(label) for label, _ in rows) + 1
        lines = [f"  {label + ':':<{width}} {text}" for label, text in rows if text]
        return "\n".join([f"{number}. {self.operator} differs from the CPU", *lines])


def _describe(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_describe, value))}]"
    if not isinstance(value, Tensor):
        return repr(value)
    layout = f"strides {list(value.stride())}" if value.layout == torch.strided else value.layout
    return (
        f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}, {layout}, on {value.device}"
    )


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_ARGUMENT else f"{text[:_LONGEST_ARGUMENT]}..."


def _say(text: str) -> None:
    print(printable(f"openreg compare: {text}"), file=sys.__stderr__, flush=True)


class Report:
    def __init__(self, target: Target, folder: Path) -> None:
        self._target, self._folder = target, folder
        self.findings: dict[object, Finding] = {}
        self.compared = 0
        self.unchecked: collections.Counter[str] = collections.Counter()
        self._lock = threading.RLock()
        self._process = os.getpid()

    def note_compared(self) -> None:
        if os.getpid() != self._process:  # A forked child, whose report nobody will read.
            self._process = os.getpid()
            at_start.note_unseen("a child process")
        with self._lock:
            self.compared += 1

    def note_unchecked(self, name: str) -> None:
        with self._lock:
            self.unchecked[name] += 1

    def add(self, snapshot: Snapshot, difference: Difference, place: Place) -> None:
        with self._lock:
            self._add(snapshot, difference, place)

    def _add(self, snapshot: Snapshot, difference: Difference, place: Place) -> None:
        op = snapshot.signature.op
        if known := self.findings.get(key := (op, getattr(difference.expected, "dtype", None))):
            known.calls += 1
            return
        number = len(self.findings) + 1
        script = None
        try:
            path = self._folder / f"{number}-{snapshot.signature.name.strip('_')}.py"
            reproduction.write(
                path,
                self._target,
                snapshot,
                difference.output,
                difference.expected,
                difference.mismatch,
            )
            script = str(path)
        except (OSError, RuntimeError) as error:
            _say(f"cannot write to {self._folder}: {error}")
        originals = map_arguments(
            lambda each: snapshot.originals.get(id(each), each), snapshot.arguments
        )
        texts = {name: _describe(value) for name, value in originals.items()}
        self.findings[key] = finding = Finding(
            str(op),
            *place,
            {name: _shortened(text) for name, text in texts.items()},
            f"`{difference.output}` {difference.mismatch.text}",
            script,
        )
        _say(finding.render(number))

    def finish(self, succeeded: bool, unseen: list[str], json_path: Path | None) -> int:
        """Gives the command's status."""
        findings = list(self.findings.values())
        sys.stdout.flush()
        if self.unchecked:
            _say(f"the CPU cannot repeat {', '.join(sorted(self.unchecked))}.")
        if unseen:
            _say(f"it could not see the work of {', '.join(unseen)}.")
        if not succeeded:
            _say("the program failed.")
        if findings:
            listed = ", ".join(f"{each.operator} ({each.calls:,})" for each in findings)
            _say(f"of {self.compared:,} calls, these differ, the earliest first: {listed}.")
        elif self.compared and (self.unchecked or unseen):
            _say(f"no verdict: {self.compared:,} calls agree, and the rest were not compared.")
        elif self.compared:
            _say(f"all {self.compared:,} calls agree with the CPU.")
        else:
            _say(f"nothing was compared. Does the program use {self._target.device_type!r}?")
        if json_path:
            report = {
                "format_version": FORMAT_VERSION,
                "device": self._target.device_type,
                "program_succeeded": succeeded,
                "compared": self.compared,
                "unchecked": self.unchecked,
                "unseen": unseen,
                "findings": [dataclasses.asdict(each) for each in findings],
            }
            json_path.write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
        if findings:
            return 1
        return 0 if succeeded and self.compared and not self.unchecked and not unseen else 2
