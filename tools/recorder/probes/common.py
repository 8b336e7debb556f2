"""What the probes of several kinds share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

Programs = dict[str, Callable[[], Any]]


def ones(*shape: int, dtype: torch.dtype = torch.float32, grad: bool = False) -> torch.Tensor:
    return torch.ones(shape, dtype=dtype, device="cuda", requires_grad=grad)


def index(*values: int) -> torch.Tensor:
    return torch.tensor(values, device="cuda")


@contextlib.contextmanager
def setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
