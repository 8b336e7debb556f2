"""What CUDA's streams and events have beyond the device's. The handles only tell them apart."""

import ctypes
from typing import Any

import torch

from openreg import _C, _device_module
from openreg._device_module import Event, Stream
from openreg._simulator.cuda_mode.patches import Patches

_Event: Any = torch.Event


def handle_of(stream: torch.Stream) -> int:
    if stream == _C.default_stream(stream.device_index):
        return 0
    return stream.stream_id << 8 | stream.device_index


def from_handle(handle: int) -> Stream:
    default = _device_module.default_stream()
    if handle == 0:
        return default
    return Stream(stream_id=handle >> 8, device_index=handle & 255, device_type=default.device_type)


def _describe_stream(stream: Stream) -> str:
    return f"<torch.cuda.Stream device={stream.device} cuda_stream={handle_of(stream):#x}>"


def _describe_event(event: Event) -> str:
    state = f"{event.event_id:#x}" if event.event_id else "uninitialized"
    return f"<torch.cuda.Event {state}>"


def _device_of(event: Event) -> Any:
    return _Event.device.__get__(event) if event.event_id else None


def install(patches: Patches) -> None:
    patches.add(Stream, "cuda_stream", property(handle_of))
    patches.add(Stream, "_as_parameter_", property(lambda self: ctypes.c_void_p(handle_of(self))))
    patches.set(Stream, "__repr__", _describe_stream)
    patches.add(Event, "cuda_event", property(lambda event: event.event_id))
    patches.set(Event, "device", property(_device_of))
    patches.set(Event, "__repr__", _describe_event)
