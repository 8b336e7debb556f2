"""What a graph may capture, and what a replay then does."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ..outcome import attempt
from . import Probe
from .common import Programs, ones


def _side_stream(x: torch.Tensor, join: bool) -> None:
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        x.add_(1)
    if join:
        main.wait_stream(side)


# Each is given a vector of four ones. A refusal may cost a new process, so there are few.
BODIES: dict[str, Callable[[torch.Tensor], Any]] = {
    "nothing": lambda x: None,
    "add_": lambda x: x.add_(1),
    "an allocation": lambda x: x.copy_(x * 2),
    "mv": lambda x: x.copy_(x.diag() @ (x + 1)),
    "uniform_": lambda x: x.uniform_(),
    "is_current_stream_capturing": lambda x: torch.cuda.is_current_stream_capturing(),
    "a joined stream": partial(_side_stream, join=True),
    "an unjoined stream": partial(_side_stream, join=False),
    "item": lambda x: x[0].item(),
    "nonzero": torch.nonzero,
    "a copy from pageable memory": lambda x: x.copy_(torch.ones(4)),
    "a copy to the host": lambda x: x.cpu(),
    "synchronize": lambda x: torch.cuda.synchronize(),
    "a new seed": lambda x: torch.cuda.seed(),
}

MISUSES: Programs = {
    "replay before capture": lambda: torch.cuda.CUDAGraph().replay(),
    "pool before capture": lambda: torch.cuda.CUDAGraph().pool(),
    "capture on the default stream": lambda: torch.cuda.CUDAGraph().capture_begin(),
}


def _capture(body: Callable[[torch.Tensor], Any]) -> Any:
    graph, x = torch.cuda.CUDAGraph(), ones(4)
    with torch.cuda.stream(torch.cuda.Stream()):
        body(ones(4))  # Libraries cannot load during a capture.
        torch.cuda.synchronize()
        graph.capture_begin()
        steps: dict[str, Any] = {"body": attempt(partial(body, x))}
        steps["end"] = attempt(graph.capture_end)
    if "raised" not in steps["end"]:
        steps["after capture"] = x.tolist()
        graph.replay()
        graph.replay()
        steps["after two replays"] = x.tolist()
    return steps


def probes() -> Iterator[Probe]:
    for name, body in BODIES.items():
        yield Probe(f"capture {name}", partial(_capture, body))
    for name, program in MISUSES.items():
        yield Probe(name, program)
