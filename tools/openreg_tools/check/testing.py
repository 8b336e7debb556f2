"""What checks, and the scripts that reproduce them, are written with. docs/check.md lists these.

This module does not import `openreg`, so it serves any backend.
"""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from openreg_tools.check.comparison import (
    Call,
    Harness,
    assert_agrees,
    is_about_placement,
    with_backward,
)
from openreg_tools.check.results import Inapplicable, is_not_implemented

MiB = 2**20


def second_device(device: torch.device) -> torch.device:
    """Raises `Inapplicable`, which skips a check, if there is only one device."""
    if torch.accelerator.device_count() < 2:
        raise Inapplicable("It needs two devices.")
    return torch.device(device.type, 1)


def last_device(device: torch.device) -> torch.device:
    """If there are several, one that is not current, so that a misplaced result is noticed."""
    return torch.device(device.type, rank_count() - 1)


def dtype_named(name: str) -> torch.dtype:
    """The dtype `torch.<name>`."""
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def equal(actual: object, expected: object) -> None:
    """Two tensors must also have one dtype, but may be on different devices."""
    __tracebackhide__ = True
    if isinstance(actual, torch.Tensor) and isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0)
    elif isinstance(actual, torch.Tensor):
        equal(actual.tolist(), expected)
    elif actual != expected:
        raise AssertionError(f"Expected {expected!r}, but got {actual!r}")


@contextlib.contextmanager
def raises(
    kind: type[Exception] | tuple[type[Exception], ...], pattern: str = ""
) -> Iterator[None]:
    """The block must raise `kind`, with a message in which `pattern` is found."""
    __tracebackhide__ = True
    try:
        yield
    except kind as error:
        if is_not_implemented(error):
            raise
        assert re.search(pattern, str(error)), f"Expected {pattern!r} in the error: {error}"
    else:
        raise AssertionError("It was accepted, but must raise an error")


@contextlib.contextmanager
def refuses_the_mixture(device: torch.device) -> Iterator[None]:
    """The block must raise a `RuntimeError` that says a tensor is in the wrong place."""
    __tracebackhide__ = True
    with raises(RuntimeError):
        try:
            yield
        except RuntimeError as error:
            if not is_not_implemented(error):
                text = f"{type(error).__name__}: {error}"
                assert is_about_placement(text, device), f"Expected a refusal, but got {text}"
            raise


def matches_cpu(device: torch.device, function: Callable[..., Any], *inputs: Any) -> None:
    """Calls `function` with copies of CPU tensors, on the CPU and on a device.

    Compares the results, what became of the inputs, and the gradients of those that require one.
    """
    __tracebackhide__ = True
    harness = Harness(device.type)
    call = Call("The call", with_backward(function), inputs, requires_grad=True)
    expected = harness.reference(call)
    assert expected.error is None, f"The CPU raised {expected.error}"
    assert not expected.used_rng, "Random numbers cannot be compared with the CPU's"
    assert_agrees(harness.compare(call, 1, expected=expected))


@contextlib.contextmanager
def backlog(stream: torch.Stream) -> Iterator[None]:
    """Gives `stream` a tenth of a second of copies, so that the block's work on it stays pending.

    No public call can hold a stream. A check must therefore pass if the backlog has gone already.
    """
    with stream:
        source = torch.zeros(16 * MiB, dtype=torch.uint8).to(stream.device)
        target = source.clone()
        stream.synchronize()
        start = time.perf_counter()
        target.copy_(source)
        stream.synchronize()
    count = min(int(0.05 / (time.perf_counter() - start)) + 2, 400)
    together = threading.Barrier(2)

    def copy() -> None:
        together.wait()
        with torch.Stream(stream.stream_id, stream.device_index, stream.device_type):
            for _ in range(count):
                target.copy_(source)

    # Two threads, because a driver may run a lone caller's work at once instead of queueing it.
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(copy) for _ in range(2)]:
            future.result()
    try:
        yield
    finally:
        stream.synchronize()


def rank_count() -> int:
    """The number of devices that checks use."""
    return min(torch.accelerator.device_count(), 2)


@contextlib.contextmanager
def as_rank(device_type: str, rank: int, folder: str) -> Iterator[torch.device]:
    """Joins a default group of the device's default backend, which meets in an empty `folder`."""
    if not dist.is_available():
        raise Inapplicable("This build of torch has no torch.distributed.")
    backend = dist.get_default_backend_for_device(device_type)
    with torch.accelerator.device_index(rank):
        timeout = timedelta(days=1)  # The suite has its own limit.
        dist.init_process_group(backend, f"file://{folder}/store", timeout, rank_count(), rank)
        yield torch.device(device_type, rank)
        dist.barrier()  # No rank may leave while another is still receiving from it.
        dist.destroy_process_group()
