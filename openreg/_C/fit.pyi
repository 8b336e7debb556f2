from enum import Enum

class Use(Enum):
    parameters = 0
    gradients = 1
    optimizer_state = 2
    activations = 3
    temporaries = 4

class Doubt(Enum):
    read = 0
    shape = 1
    computed = 2

class Account:
    allocated: int
    reserved: int
    at_peak: dict[tuple[str, Use], int]
    ran_out: tuple[str, int] | None

def start(room: int, /) -> None: ...
def label(addresses: list[int], use: Use, /) -> None: ...
def set_in_step(is_in_step: bool, /) -> None: ...
def accounts(in_detail: bool, /) -> dict[int, Account]: ...
def doubts() -> dict[tuple[str, str, Doubt], int]: ...
def has_downloaded() -> bool: ...
def user_line() -> str: ...
def expands_segments() -> bool: ...
