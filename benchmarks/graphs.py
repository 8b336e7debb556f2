"""What replaying a graph saves."""

import torch

from benchmarks.speed import fastest, median_ratio
from benchmarks.table import header, row
from benchmarks.workloads import decoder


def replay_ratio(budget: float) -> float:
    """A replay over an eager step, each with its read of the token."""
    step = decoder("openreg")
    module = torch.get_device_module("openreg")
    graph = module.Graph()
    with module.graph(graph):
        token = step()

    def replay() -> object:
        graph.replay()
        return token.item()

    def eager() -> object:
        return step().item()

    if replay() != eager():
        raise RuntimeError("The replay chose another token")
    return median_ratio(lambda: fastest(replay), lambda: fastest(eager), budget)


def report(budget: float) -> None:
    torch.set_num_threads(1)
    header("Time of a graph's replay over eager time", "Target", "1 thread")
    row("one-token decode", 1.0, f"{replay_ratio(budget):.2f}")
