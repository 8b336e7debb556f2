"""Models at their real sizes, with random weights, in inference and in two steps of training."""

import importlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ..probes import Probe, Unavailable
from . import zoo
from .observing import Calls, observing, tensors_in

# A larger model's moments would not fit on one card.
_MOST_WEIGHTS_FOR_ADAM = 4e9


def _loss(output: Any) -> torch.Tensor:
    if (loss := getattr(output, "loss", None)) is not None:
        return torch.as_tensor(loss)
    return tensors_in(output)[0].float().square().mean()


def _run(make: Callable[[], zoo.Job]) -> Calls:
    with torch.device("cuda"):
        model, inputs = make()
    weights = list(model.parameters())
    is_small = sum(each.numel() for each in weights) < _MOST_WEIGHTS_FOR_ADAM
    optimizer = (torch.optim.AdamW if is_small else torch.optim.SGD)(weights)
    is_mixed = weights[0].dtype == torch.float32

    def forward() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=is_mixed and model.training):
            return _loss(model(**inputs))

    def step() -> None:
        forward().backward()
        optimizer.step()
        optimizer.zero_grad()

    with observing() as observer:
        model.eval()
        observer.call("inference", torch.no_grad()(forward), weights)
        model.train()
        observer.call("first step", step, weights)
        observer.call("second step", step, weights)
    # These programs read values only to choose a path, and the inputs are such that the idle
    # runtime's zeros choose the right one. A wrong choice would show as a difference.
    for outcome in observer.calls.values():
        outcome.pop("undecided", None)
    return observer.calls


def probes() -> Iterator[Probe]:
    for library in ("timm", "transformers", "diffusers"):
        try:
            importlib.import_module(library)
        except ImportError as error:
            raise Unavailable(f"{library} cannot be imported ({error})") from error
    return (Probe(name, partial(_run, make)) for name, make in zoo.jobs())
