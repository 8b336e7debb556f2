"""Allocation history, and snapshots in the format that PyTorch's memory viewer reads."""

import os
import pickle
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from torch.types import Device

from openreg import _C
from openreg._C import memory_history
from openreg._device_module.memory import memory_stats

_T = TypeVar("_T")

# In the order of `Context` in csrc/integrations/memory_history/History.h.
_CONTEXTS = (None, "state", "alloc", "all")
_ACTIONS = (*memory_history.Action.__members__, "snapshot")

# The settings of PYTORCH_ALLOC_CONF that the viewer asks for, and the allocator ignores.
_FIXED_SETTINGS = {"expandable_segments": False, "garbage_collection_threshold": 0.0}


def _check_choice(name: str, value: _T, choices: tuple[_T, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but got {value!r}")


def _record_memory_history(
    enabled: str | bool | None = "all",
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: Device = None,
    clear_history: bool = False,
    *,
    skip_actions: Iterable[str] | None = None,
) -> None:
    """Records where memory is allocated, on every device, for `_snapshot`.

    `enabled` is "all" for each step of the allocator, "state" for live blocks only, or `None` to
    stop and forget. `context` gives stacks to nothing (`None`), to live blocks ("state"), to
    allocations ("alloc") or to frees as well ("all"). `stacks` is "python", or "all" for C++ too.
    Each device keeps its last `max_entries` steps, less the `skip_actions`.
    """
    if isinstance(enabled, bool):  # CUDA's older signature.
        enabled, stacks = ("all" if enabled else None), "python"
    skipped = set(skip_actions or ())
    _check_choice("enabled", enabled, (None, "state", "all"))
    _check_choice("context", context, _CONTEXTS)
    _check_choice("stacks", stacks, ("python", "all"))
    for action in skipped:
        _check_choice("each of skip_actions", action, _ACTIONS)
    if max_entries < 0:
        raise ValueError(f"max_entries must not be negative, but got {max_entries}")

    if enabled is None:
        memory_history.stop_history()
    else:
        memory_history.start_history(
            max_entries if enabled == "all" else 0,
            _CONTEXTS.index(context),
            stacks == "all",
            sum(1 << action.value for action in memory_history.Action if action.name in skipped),
        )
    if enabled is None or clear_history:
        memory_history.clear_history()


def _segment(state: "memory_history._Segment") -> dict[str, Any]:
    device, stream, pool, small, parts = state
    blocks: list[dict[str, Any]] = [
        {"address": at, "size": size, "requested_size": wanted, "state": use, "frames": frames}
        for at, size, wanted, use, frames in parts
    ]
    return {
        "device": device,
        "address": blocks[0]["address"],
        "total_size": sum(block["size"] for block in blocks),
        "allocated_size": sum(b["size"] for b in blocks if b["state"] == "active_allocated"),
        "active_size": sum(b["size"] for b in blocks if b["state"] != "inactive"),
        "requested_size": sum(block["requested_size"] for block in blocks),
        "stream": stream,
        "segment_type": "small" if small else "large",
        "segment_pool_id": pool,
        "is_expandable": False,
        "frames": [],
        "blocks": blocks,
    }


def memory_snapshot(
    mempool_id: tuple[int, int] | None = None, include_traces: bool = True
) -> list[dict[str, Any]]:
    """The segments of every device, or those of one memory pool, each with its blocks.

    As on CUDA, the result has no traces whatever `include_traces` says.
    """
    segments = map(_segment, memory_history.snapshot(False)[0])
    return [each for each in segments if mempool_id in (None, each["segment_pool_id"])]


def _snapshot(device: Device = None) -> dict[str, Any]:
    """The state and history of every device, as in `torch.cuda.memory._snapshot`."""
    segments, entries = memory_history.snapshot(True)
    traces: list[list[dict[str, Any]]] = [[] for _ in range(_C.device_count())]
    for index, action, address, size, stream, pool, available, time, frames in entries:
        place = (
            {"device_free": available} if action is memory_history.Action.oom else {"addr": address}
        )
        traces[index].append(
            {
                "action": action.name,
                **place,
                "size": size,
                "stream": stream,
                "pool_id": pool,
                "time_us": time,
                "frames": frames,
            }
        )
    max_split_size = memory_stats().get("max_split_size", -1)
    return {
        "segments": list(map(_segment, segments)),
        "device_traces": traces,
        "allocator_settings": _FIXED_SETTINGS | {"max_split_size": max_split_size},
    }


def _for_viewer(snapshot: dict[str, Any]) -> bytes:
    """The pickle of a snapshot that PyTorch's viewer can open."""
    traces = snapshot["device_traces"]
    if not snapshot["segments"] and not any(traces):
        # The viewer fails if it has no device to show. CUDA's traces end with such an entry.
        marker = {"action": "snapshot", "addr": 0, "size": 0, "stream": 0, "frames": []}
        snapshot = snapshot | {"device_traces": [[marker], *traces[1:]]}
    # It has its own unpickler, which refuses protocol 5, the default since Python 3.14.
    return pickle.dumps(snapshot, protocol=4)


def _dump_snapshot(filename: str | os.PathLike[str] = "dump_snapshot.pickle") -> None:
    """Saves `_snapshot()` for the viewer at pytorch.org/memory_viz."""
    data = _for_viewer(_snapshot())
    with open(filename, "wb") as file:
        file.write(data)
