"""The transfers of `torch.cuda.comm` and `nn.DataParallel`, which torch has for CUDA only."""

from collections.abc import Sequence

import torch
from torch import Tensor

from openreg._simulator.cuda_mode.patches import Patches

Streams = Sequence[torch.cuda.Stream | None] | None


def _check_on_devices(tensors: Sequence[Tensor], role: str) -> None:
    for index, tensor in enumerate(tensors):
        if not tensor.is_cuda:
            raise RuntimeError(
                f"Expected all {role} tensors to be CUDA tensors, but {role} tensor at index "
                f"{index} has device '{tensor.device}'"
            )


def _across(tensor: Tensor, dim: int) -> list[int]:
    """The shape, apart from `dim`."""
    return [size for at, size in enumerate(tensor.shape) if at != dim % max(tensor.dim(), 1)]


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(device) for device in devices]


def _broadcast_out(tensor: Tensor, out: Sequence[Tensor]) -> list[Tensor]:
    _check_on_devices(out, "output")
    for index, each in enumerate(out):
        if each.shape != tensor.shape:
            raise RuntimeError(
                f"Expected all output tensors to have same shape as the source tensor "
                f"{list(tensor.shape)}, but output tensor at index {index} has {list(each.shape)}"
            )
    return [each.copy_(tensor, non_blocking=True) for each in out]


def _broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[tensor.to(device) for tensor in tensors] for device in devices]


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: Streams
) -> list[Tensor]:
    if not devices:
        raise RuntimeError("Expected at least one device to scatter to")
    if sizes is not None and len(sizes) != len(devices):
        raise RuntimeError("Expected devices and chunk_sizes to be of same length")
    chunks = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    results = []
    for index, chunk in enumerate(chunks):
        with torch.cuda.stream(streams[index] if streams else None):
            results.append(chunk.to(devices[index], non_blocking=True))
    return results


def _scatter_out(tensor: Tensor, out: Sequence[Tensor], dim: int, streams: Streams) -> list[Tensor]:
    if not out:
        raise RuntimeError("Expected at least one output tensor to scatter to")
    _check_on_devices(out, "output")
    for index, each in enumerate(out):
        if each.dim() != tensor.dim() or _across(each, dim) != _across(tensor, dim):
            raise RuntimeError(f"Output tensor at index {index} has incorrect shape: {each.shape}")
    sizes = [each.size(dim) for each in out]
    if sum(sizes) != tensor.size(dim):
        raise RuntimeError(
            f"Total size for output tensors along scatter dim {dim % tensor.dim()} does not match "
            f"the size of the input tensor: {sum(sizes)} and {tensor.size(dim)}"
        )
    for index, chunk in enumerate(tensor.split(sizes, dim)):
        with torch.cuda.stream(streams[index] if streams else None):
            out[index].copy_(chunk, non_blocking=True)
    return list(out)


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    if not tensors:
        raise RuntimeError("Expected at least one tensor to gather from")
    _check_on_devices(tensors, "input")
    for index, each in enumerate(tensors):
        if each.dim() != tensors[0].dim():
            raise RuntimeError("Expected all input tensors to have the same number of dimensions")
        if _across(each, dim) != _across(tensors[0], dim):
            raise RuntimeError(f"Input tensor at index {index} has invalid shape {each.shape}")
    device: str | int = "cuda"
    if destination is not None:
        device = "cpu" if destination == -1 else destination
    return torch.cat([tensor.to(device) for tensor in tensors], dim)


def _gather_out(tensors: Sequence[Tensor], out: Tensor, dim: int) -> Tensor:
    gathered = _gather(tensors, dim, out.get_device())
    if gathered.shape != out.shape:
        raise RuntimeError(f"Expected out tensor to have shape {gathered.shape}, got {out.shape}")
    return out.copy_(gathered)


def install(patches: Patches) -> None:
    for function in (
        _broadcast,
        _broadcast_out,
        _broadcast_coalesced,
        _scatter,
        _scatter_out,
        _gather,
        _gather_out,
    ):
        patches.set_cuda_binding(function.__name__, function)
    patches.set(torch.cuda.nccl, "is_available", lambda tensors: False)
