import torch

from openreg._C.machine import Executable

def launch(
    executable: Executable,
    grid: tuple[int, int, int],
    resident_programs: int,
    stream: torch.Stream,
    arguments: list[object],
    /,
) -> None: ...
