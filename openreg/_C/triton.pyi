from collections.abc import Sequence

import torch

class Program: ...

def make_program(
    name: str,
    parameters: list[tuple[object, ...]],
    instructions: list[Sequence[object]],
    register_bytes: int,
    /,
) -> Program: ...
def launch(
    program: Program,
    grid: tuple[int, int, int],
    stream: torch.Stream,
    arguments: list[torch.Tensor | int],
    /,
) -> None: ...
