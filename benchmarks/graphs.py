"""What replaying a graph saves."""

import statistics
import timeit
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks.speed import rounds
from benchmarks.table import header, row
from benchmarks.workloads import DecoderLayer

STEPS = 5


def decoder() -> Callable[[], Tensor]:
    """The one-token decode of workloads.py, up to where the host reads the token."""
    embedding, head = nn.Embedding(1000, 256).to("openreg"), nn.Linear(256, 1000).to("openreg")
    layers = [DecoderLayer(256, 4).to("openreg") for _ in range(4)]
    caches = [tuple(torch.randn(2, 1, 4, 64, 64).to("openreg")) for _ in layers]
    token = torch.zeros(1, 1, dtype=torch.long, device="openreg")

    @torch.no_grad()
    def step() -> Tensor:
        x = embedding(token)
        for layer, cache in zip(layers, caches, strict=True):
            x = layer(x, *cache)
        logits: Tensor = head(x)
        return logits.argmax()

    return step


def replay_ratio(budget: float) -> float:
    """A replay over an eager step, each with its read of the token: the median of pairs."""
    step = decoder()
    module = torch.get_device_module("openreg")
    graph = module.Graph()
    with module.graph(graph):
        token = step()

    def replay() -> object:
        graph.replay()
        return token.item()

    def eager() -> object:
        return step().item()

    def seconds(function: Callable[[], object]) -> float:
        return min(timeit.repeat(function, number=1, repeat=STEPS))

    if replay() != eager():
        raise RuntimeError("The replay chose another token")
    return statistics.median(rounds(lambda: seconds(replay) / seconds(eager), budget))


def report(budget: float) -> None:
    torch.set_num_threads(1)
    header("Time of a graph's replay over eager time", "Target", "1 thread")
    row("one-token decode", 1.0, f"{replay_ratio(budget):.2f}")
