"""The runtime's streams and events."""

import contextlib
import ctypes
import itertools
from collections.abc import Iterator

import torch

from openreg import _C, _device_module
from openreg._device_module import Event, Stream
from openreg._simulator.cuda_extensions.errors import Code, CudaError
from openreg._simulator.cuda_mode.streams import from_handle, handle_of

_DEFAULT_HANDLES = (0, 1, 2)  # With `cudaStreamLegacy` and `cudaStreamPerThread`.

# Made without `cudaStreamNonBlocking`, so that their work takes turns with the default stream's.
_blocking: set[int] = set()
_events: dict[int, Event] = {}
_event_handles = itertools.count(1)


def stream_at(handle: int) -> Stream:
    if handle in _DEFAULT_HANDLES:
        return from_handle(0)
    try:
        stream = from_handle(handle)
        _C.stream_priority(stream)
    except (RuntimeError, ValueError):
        raise CudaError(Code.InvalidResourceHandle, f"{handle:#x} is not a stream.") from None
    return stream


@contextlib.contextmanager
def working_on(handle: int) -> Iterator[Stream]:
    """For whatever adds work to a stream."""
    stream = stream_at(handle)
    if handle not in _blocking:
        yield stream
        return
    default = _device_module.default_stream(stream.device_index)
    stream.wait_stream(default)
    yield stream
    default.wait_stream(stream)


def current_stream() -> int:
    return handle_of(_device_module.current_stream())


def create_stream(is_blocking: int, priority: int) -> int:
    handle = handle_of(Stream(priority=priority))
    if is_blocking:
        _blocking.add(handle)
    return handle


def destroy_stream(handle: int) -> None:
    if handle in _DEFAULT_HANDLES:
        raise CudaError(Code.InvalidResourceHandle, "The default stream cannot be destroyed.")
    stream_at(handle)
    _blocking.discard(handle)


def synchronize_stream(handle: int) -> None:
    stream_at(handle).synchronize()


def query_stream(handle: int) -> bool:
    return stream_at(handle).query()


def stream_priority(handle: int) -> int:
    return _C.stream_priority(stream_at(handle))


def stream_device(handle: int) -> int:
    return stream_at(handle).device_index


def priority_range(end: int) -> int:
    return _C.priority_range()[end]


def is_capturing(handle: int) -> bool:
    with _device_module.stream(stream_at(handle)):
        return torch.cuda.is_current_stream_capturing()


def _event_at(handle: int) -> Event:
    if handle not in _events:
        raise CudaError(Code.InvalidResourceHandle, f"{handle:#x} is not an event.")
    return _events[handle]


def create_event(is_timed: int) -> int:
    handle = next(_event_handles)
    _events[handle] = Event(enable_timing=bool(is_timed))
    return handle


def destroy_event(handle: int) -> None:
    _event_at(handle)
    del _events[handle]


def record_event(event: int, handle: int) -> None:
    with working_on(handle) as stream:
        _event_at(event).record(stream)


def wait_for_event(handle: int, event: int) -> None:
    _event_at(event).wait(stream_at(handle))


def query_event(handle: int) -> bool:
    return _event_at(handle).query()


def synchronize_event(handle: int) -> None:
    _event_at(handle).synchronize()


def elapsed_time(result: int, start: int, end: int) -> None:
    first, second = _event_at(start), _event_at(end)
    if not (first.query() and second.query()):
        raise CudaError(Code.NotReady)
    try:
        ctypes.c_float.from_address(result).value = first.elapsed_time(second)
    except ValueError as error:  # One is not timed, or has not been recorded.
        raise CudaError(Code.InvalidResourceHandle, str(error)) from None
