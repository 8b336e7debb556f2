from enum import Enum
from typing import Any, TypeAlias

class Action(Enum):
    alloc = 0
    free_requested = 1
    free_completed = 2
    segment_alloc = 3
    segment_free = 4
    oom = 8

_Frames: TypeAlias = list[dict[str, Any]]
_Pool: TypeAlias = tuple[int, int]
_Segment: TypeAlias = tuple[int, int, _Pool, bool, list[tuple[int, int, int, str, _Frames]]]
_Entry: TypeAlias = tuple[int, Action, int, int, int, _Pool, int, int, _Frames]

def start_history(max_entries: int, context: int, cpp_frames: bool, skipped: int, /) -> None: ...
def stop_history() -> None: ...
def clear_history() -> None: ...
def recorded_peaks() -> dict[int, int]: ...
def snapshot(with_entries: bool, /) -> tuple[list[_Segment], list[_Entry]]: ...
