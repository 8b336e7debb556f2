"""The transfers behind `nn.DataParallel`, which torch implements for CUDA tensors only."""

from collections.abc import Sequence

import torch
from torch import Tensor

from openreg._simulator.cuda_mode.patches import Patches


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(device) for device in devices]


def _broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[tensor.to(device) for tensor in tensors] for device in devices]


def _scatter(
    tensor: Tensor,
    devices: Sequence[int],
    sizes: Sequence[int] | None,
    dim: int,
    streams: Sequence[torch.cuda.Stream | None] | None,
) -> list[Tensor]:
    chunks = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    results = []
    for index, chunk in enumerate(chunks):
        with torch.cuda.stream(streams[index] if streams else None):
            results.append(chunk.to(devices[index], non_blocking=True))
    return results


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    device = "cuda" if destination is None else "cpu" if destination == -1 else destination
    return torch.cat([tensor.to(device) for tensor in tensors], dim)


def install(patches: Patches) -> None:
    for function in (_broadcast, _broadcast_coalesced, _scatter, _gather):
        patches.add(torch._C, function.__name__, function)
    patches.set(torch.cuda.nccl, "is_available", lambda tensors: False)
