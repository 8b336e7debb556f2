"""Which calls make the host wait, as `torch.cuda.set_sync_debug_mode` reports them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from . import Probe
from .common import ones

# Each is given a vector of four ones.
PROGRAMS: dict[str, Callable[[torch.Tensor], Any]] = {
    "add": lambda x: x + 1,
    "item": lambda x: x[0].item(),
    "bool": lambda x: bool(x[0]),
    "equal": lambda x: torch.equal(x, x + 1),
    "copy to the host": lambda x: x.cpu(),
    "copy to the host without blocking": lambda x: x.to("cpu", non_blocking=True),
    "copy from the host": lambda x: x.copy_(torch.ones(4)),
    "copy from the host without blocking": lambda x: x.copy_(torch.ones(4), non_blocking=True),
    "tensor from a list": lambda x: x.new_tensor([1.0]),
    "set an element": lambda x: x.__setitem__(0, 2.0),
    "index with a list": lambda x: x[[0, 1]],
    "index with a tensor": lambda x: x[x.long()],
    "index with a mask": lambda x: x[x > 0],
    "masked_fill": lambda x: x.masked_fill(x > 0, 2.0),
    "nonzero": torch.nonzero,
    "unique": torch.unique,
    "sort": torch.sort,
    "bincount": lambda x: x.long().bincount(),
    "repeat_interleave": lambda x: x.repeat_interleave(x.long()),
    "repeat_interleave with a size": lambda x: x.repeat_interleave(x.long(), output_size=4),
    "one_hot": lambda x: F.one_hot(x.long()),
    "one_hot with a size": lambda x: F.one_hot(x.long(), 3),
    "multinomial": lambda x: x.multinomial(1),
    "inv": lambda x: torch.linalg.inv(x.diag()),
    "inv_ex": lambda x: torch.linalg.inv_ex(x.diag()),
    "stream synchronize": lambda x: torch.cuda.current_stream().synchronize(),
}


def _run(program: Callable[[torch.Tensor], Any]) -> Any:
    x = ones(4)
    program(x)  # Loading a library may synchronize.
    torch.cuda.set_sync_debug_mode("error")
    try:
        return program(x)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def probes() -> Iterator[Probe]:
    return (Probe(name, partial(_run, program)) for name, program in PROGRAMS.items())
