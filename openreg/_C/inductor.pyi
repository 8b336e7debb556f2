import torch

class Kernel:
    def __init__(self, name: str, library: str, written: list[int]) -> None: ...
    def __call__(
        self,
        arguments: tuple[torch.Tensor | int | float, ...],
        footprint: tuple[int, ...],
    ) -> None: ...
