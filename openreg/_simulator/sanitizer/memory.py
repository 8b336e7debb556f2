"""Checks on how a program allocates device memory."""

import gc
import operator
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from openreg import _C
from openreg._C import sanitizer

_MOST_SITES = 10


@contextmanager
def inject_oom(after: int = 0) -> Iterator[None]:
    """Lets `after` device allocations succeed and fails the next, once, in whichever thread."""
    if operator.index(after) < 0:
        raise ValueError(f"inject_oom needs a number of allocations, but got after={after}")
    token = sanitizer.inject_oom(min(after, 2**62))
    try:
        yield
    finally:
        sanitizer.cancel_oom(token)


def _allocated() -> list[int]:
    allocated_on = torch.get_device_module("openreg").memory_allocated
    return [allocated_on(device) for device in range(_C.device_count())]


def release_garbage() -> None:
    """Frees what only cycles hold, what autograd's threads keep of a finished pass, and the
    workspaces of a card's cuBLAS.
    """
    if cuda_rules := getattr(_C, "cuda_rules", None):
        cuda_rules.clear_workspaces()
    _C.settle_autograd_threads()
    gc.collect()


@contextmanager
def no_leaks() -> Iterator[None]:
    """Raises `RuntimeError` if a device has more memory allocated after the block than before.

    Garbage is collected first. A block that raises is not checked, since its traceback holds its
    tensors.
    """
    if any(before := _allocated()):
        release_garbage()
        before = _allocated()
    token = sanitizer.start_tracking()
    try:
        yield
        if _allocated() != before:
            release_garbage()
    finally:
        live = sanitizer.stop_tracking(token)

    lines = []
    for device, (old, new) in enumerate(zip(before, _allocated(), strict=True)):
        if new > old:
            sites: Counter[str] = Counter()
            for size, index, site in live:
                if index == device:
                    sites[site] += size
            lines.append(f"openreg:{device} leaked {new - old} bytes. Still alive from the block:")
            lines += (f"  {n} bytes allocated at {at}" for at, n in sites.most_common(_MOST_SITES))
    if lines:
        raise RuntimeError("\n".join(lines))
