from collections.abc import Callable
from enum import Enum

from torch import UntypedStorage

class Use(Enum):
    parameters = 0
    gradients = 1
    optimizer_state = 2
    activations = 3
    temporaries = 4

class Peak:
    allocated: int
    reserved: int
    holders: dict[tuple[str, Use], int]

class Shortage:
    line: str
    size: int

class Shortages:
    raised: int
    has_allocated_since: bool
    first_overdrawn: Shortage | None

class GuessKind(Enum):
    read = 0
    shape = 1
    unbounded = 2
    computed = 3

class Guess:
    line: str
    operator: str
    kind: GuessKind
    count: int
    latest: int

def start(folder: str, context_size: int, raises: int | None, /) -> None: ...
def skip_large_kernels() -> None: ...
def label(addresses: list[int], use: Use, /) -> None: ...
def set_in_step(is_in_step: bool, /) -> None: ...
def peaks() -> dict[int, Peak]: ...
def sum_of_peaks() -> int: ...
def has_this_thread_allocated() -> bool: ...
def shortages() -> Shortages: ...
def on_repeated_shortage(count: int, notify: Callable[[], None], /) -> None: ...
def expandable_slack() -> int | None: ...
def guesses() -> list[Guess]: ...
def choose_dynamic_size(most: int | None, /) -> int | None: ...
def is_blank(storage: UntypedStorage, /) -> bool: ...
def make_blank(storage: UntypedStorage, /) -> None: ...
