"""The probes. Each kind is a module whose `probes()` yields them, in the same order every time."""

import importlib
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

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


def probes_of(kind: str) -> list[Probe]:
    probes = list(importlib.import_module(f"{__name__}.{kind}").probes())
    repeated = [name for name, n in Counter(probe.name for probe in probes).items() if n > 1]
    assert not repeated, f"{kind} repeats {repeated}"
    return probes
