"""Random numbers, and how far each draw moves the generator."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..outcome import describe
from . import Probe
from .common import ones

Draw = Callable[[torch.Tensor], torch.Tensor]

# Each is given a vector of ones.
FLOATING: dict[str, Draw] = {
    "uniform": lambda x: x.uniform_(),
    "normal": lambda x: x.normal_(),
    "exponential": lambda x: x.exponential_(),
    "bernoulli": lambda x: x.bernoulli_(0.5),
    "bernoulli of a tensor": lambda x: torch.bernoulli(x / 2),
    "dropout": lambda x: F.dropout(x, 0.5),
}
INTEGRAL: dict[str, Draw] = {
    "randint": lambda x: torch.randint(1000, x.shape, device="cuda"),
    "randint of 40 bits": lambda x: torch.randint(2**40, x.shape, device="cuda"),
    "randperm": lambda x: torch.randperm(len(x), device="cuda"),
    "multinomial": lambda x: torch.multinomial(x, 1),
    "multinomial without replacement": lambda x: torch.multinomial(x, 4),
    "multinomial with replacement": lambda x: torch.multinomial(x, 4, replacement=True),
}

# The last is more than a card has threads for, so its values depend on the card.
SIZES = (7, 1024, 2**21)


def _run(draw: Draw, size: int, dtype: torch.dtype) -> Any:
    torch.cuda.manual_seed(1234)
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    draws = {}
    for name in ("first", "second"):
        values = draw(ones(size, dtype=dtype)).cpu()
        spread = values[:: max(1, len(values) // 11)]
        draws[name] = {"values": spread.tolist(), "offset": generator.get_offset()}
    return draws


def probes() -> Iterator[Probe]:
    for size in SIZES:
        for name, draw in FLOATING.items():
            for dtype in (torch.float16, torch.float32, torch.float64):
                yield Probe(f"{name} {describe(dtype)} {size}", partial(_run, draw, size, dtype))
        for name, draw in INTEGRAL.items():
            yield Probe(f"{name} {size}", partial(_run, draw, size, torch.float32))
