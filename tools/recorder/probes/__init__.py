"""The probes. Each kind is a module whose `probes()` yields them, in the same order every time."""

import dataclasses
import importlib
import random
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..sweeps import SWEEPS

KINDS = (
    "errors",
    "dtypes",
    "deterministic",
    "attention",
    "rnn",
    "rng",
    "tf32",
    "syncs",
    "graphs",
    "deferred",
    "processes",
    "opinfo_devices",
    "opinfo_memory",
)


class Probe(NamedTuple):
    """A small program. It restores any setting that it changes, unless it runs alone."""

    name: str
    run: Callable[[], Any]
    alone: bool = False  # It gets a new process that has not used CUDA. Holds for a whole kind.


class Unavailable(Exception):
    """A kind cannot run on this machine."""


@dataclasses.dataclass(frozen=True)
class Selection:
    """Which of a kind's probes to run. Equal selections give equal probes on any machine."""

    pattern: str = ""  # A regular expression, to be found in the probe's name.
    share: float = 1
    seed: int = 0

    def has(self, probe: Probe) -> bool:
        is_drawn = random.Random(f"{self.seed} {probe.name}").random() < self.share
        return is_drawn and re.search(self.pattern, probe.name) is not None


def probes_of(kind: str) -> list[Probe]:
    folder = "sweeps" if kind in SWEEPS else "probes"
    probes = list(importlib.import_module(f"..{folder}.{kind}", __name__).probes())
    repeated = [name for name, n in Counter(probe.name for probe in probes).items() if n > 1]
    assert not repeated, f"{kind} repeats {repeated}"
    return probes
