"""Aids for openreg's own tests. Not a public interface."""

import atexit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from openreg import _C
from openreg._C import testing

_closed_gates: set[testing.Gate] = set()


class Launch(NamedTuple):
    op: str
    kind: str  # "kernel", "copy", "fallback" or "collective".
    stream: torch.Stream
    reads: int
    writes: int


@contextmanager
def record_launches(skip: bool = False) -> Iterator[list[Launch]]:
    """Yields a list that, once the block has ended, holds the launches of every thread.

    With `skip`, kernels and copies are not run.
    """
    launches: list[Launch] = []
    testing.start_launch_log(skip)
    try:
        yield launches
    finally:
        for op, kind, stream, reads, writes in testing.stop_launch_log():
            launches.append(Launch(op, kind.name, stream, reads, writes))


@contextmanager
def hold(stream: torch.Stream) -> Iterator[Callable[[], None]]:
    """Keeps later work on `stream` pending until the block ends, or calls what this yields.

    Whatever waits for the stream inside the block, as a fallback operator does, never returns
    unless another thread releases it.
    """
    gate = testing.launch_gate(stream)
    _closed_gates.add(gate)
    try:
        yield gate.open
    finally:
        gate.open()
        _closed_gates.discard(gate)


@atexit.register
def _release_all() -> None:
    """A daemon thread may still be inside `hold`. This runs before the devices are drained."""
    for gate in list(_closed_gates):
        gate.open()


@contextmanager
def fallback_mode(mode: str) -> Iterator[None]:
    """Overrides `OPENREG_FALLBACK`, for every thread."""
    previous = _C.exchange_fallback_mode(_C.FallbackMode[mode])
    try:
        yield
    finally:
        _C.exchange_fallback_mode(previous)
