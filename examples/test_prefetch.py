"""Tests written for a GPU, of code that has a race condition. They do not mention openreg.

Run them with `pytest --openreg-as-cuda --openreg-sanitize examples/test_prefetch.py`. One fails.
"""

import torch


def prefetch(batch: torch.Tensor, stream: torch.cuda.Stream) -> torch.Tensor:
    with torch.cuda.stream(stream):
        return batch.pin_memory().to("cuda", non_blocking=True)


def test_sum_after_waiting() -> None:
    stream = torch.cuda.Stream()
    batch = prefetch(torch.ones(1024), stream)
    torch.cuda.current_stream().wait_stream(stream)
    assert batch.sum().item() == 1024


def test_sum() -> None:
    batch = prefetch(torch.ones(1024), torch.cuda.Stream())
    assert batch.sum().item() == 1024  # The bug: nothing has waited for the copy.
