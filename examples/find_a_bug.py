"""For an author of libraries or models: find a bug that only a GPU has, on a laptop."""

import torch

import openreg


def causal_attention(scores: torch.Tensor) -> torch.Tensor:
    future = torch.ones(scores.shape, dtype=torch.bool).triu(1)  # The bug: it is on the CPU.
    return scores.masked_fill(future, -torch.inf).softmax(-1)


def total_for_the_log(losses: torch.Tensor) -> float:
    host = losses.to("cpu", non_blocking=True)
    return float(host.sum())  # The bug: the copy may not have finished.


for function in (causal_attention, total_for_the_log):
    function(torch.ones(4, 4))
    print(f"{function.__name__} passes on the CPU.")
    try:
        with openreg.sanitize():
            function(torch.ones(4, 4, device="openreg"))
    except RuntimeError as error:
        print(f"On openreg: {error}\n")
