"""Streams and events: torch's device-generic classes, with `torch.cuda`'s signatures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch.types import Device

from openreg import _C
from openreg._device_module._utils import resolve

if TYPE_CHECKING:
    from typing_extensions import Self


class Stream(torch.Stream):
    """An in-order queue of work on one device. Lower priorities are more urgent.

    As in CUDA, streams come from a pool of 32 for each device and priority.
    """

    def __new__(cls, device: Device = None, priority: int = 0, **kwargs: Any) -> Self:
        if kwargs:  # `stream_id`, `device_index` and `device_type` name an existing stream.
            return super().__new__(cls, **kwargs)
        return super().__new__(cls, torch.device("openreg", resolve(device)), priority=priority)

    @property
    def priority(self) -> int:
        """The stream's priority, which lies in `priority_range()`."""
        return _C.stream_priority(self)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """The least and the most urgent priority."""
        return _C.priority_range()

    def wait_event(self, event: torch.Event) -> None:
        """Makes later work on this stream wait for the event's latest record."""
        event.wait(self)

    def wait_stream(self, stream: torch.Stream) -> None:
        """Makes later work on this stream wait for the work now in `stream`."""
        self.wait_event(stream.record_event())

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        """Records `event`, or a new one, and returns it."""
        if event is None:
            event = Event()
        event.record(self)
        return event

    def synchronize(self) -> None:
        """Waits for the work now in this stream, and raises if any of it failed."""
        _C.synchronize_stream(self)

    def __repr__(self) -> str:
        return f"<torch.openreg.Stream device={self.device} stream_id={self.stream_id}>"


class Event(torch.Event):
    """A point in a stream. It belongs to the device on which it is first recorded."""

    _is_external: bool

    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Self:
        """A graph records or awaits an `external` event at each replay."""
        if interprocess:
            raise NotImplementedError("openreg events cannot be shared between processes")
        event = super().__new__(cls, "openreg", enable_timing=enable_timing, blocking=blocking)
        event._is_external = external
        return event

    def record(self, stream: torch.Stream | None = None) -> None:
        """Captures the work now in `stream`, by default the current one."""
        super().record(current_stream() if stream is None else stream)

    def wait(self, stream: torch.Stream | None = None) -> None:
        """Makes later work on `stream`, by default the current one, wait for this event."""
        super().wait(current_stream() if stream is None else stream)

    def elapsed_time(self, end_event: torch.Event) -> float:
        """The milliseconds from this event to `end_event`. Both are complete and have timing."""
        return _C.elapsed_time(self, end_event)


def _wrap(stream: torch.Stream) -> Stream:
    return Stream(
        stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
    )


def default_stream(device: Device = None) -> Stream:
    """The stream that a thread uses on a device until it chooses another."""
    return _wrap(_C.default_stream(resolve(device)))


def current_stream(device: Device = None) -> Stream:
    """The calling thread's stream on a device."""
    return _wrap(_C.current_stream(resolve(device)))


def set_stream(stream: torch.Stream | None) -> None:
    """Makes a stream, and its device, current. `None` does nothing."""
    if stream is not None:
        _C.set_current_stream(stream)
        _C.set_device(stream.device_index)


class StreamContext:
    """A context in which a stream, and its device, are current. `None` changes nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        self.stream = stream
        self._previous: list[tuple[Stream, int]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._previous.append((current_stream(self.stream.device), _C.current_device()))
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            stream, device = self._previous.pop()
            _C.set_current_stream(stream)
            _C.set_device(device)


def stream(stream: torch.Stream | None) -> StreamContext:
    """A context in which a stream, and its device, are current. `None` changes nothing."""
    return StreamContext(stream)


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Whether an operator that waits for a stream passes (0, "default"), warns (1, "warn") or
    raises (2, "error").
    """
    for mode in _C.SyncDebugMode:
        if debug_mode in (mode.name, mode.value):
            _C.set_sync_debug_mode(mode)
            return
    raise RuntimeError(
        f"invalid value of debug_mode, expected one of `default`, `warn`, `error`, or 0, 1, 2, "
        f"but got {debug_mode!r}"
    )


def get_sync_debug_mode() -> int:
    """The number of the mode that `set_sync_debug_mode` chose."""
    return _C.sync_debug_mode().value
