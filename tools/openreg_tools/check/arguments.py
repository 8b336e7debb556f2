"""Copies a call's arguments to a device without changing anything else about them.

`Tensor.to` would close gaps, drop offsets and separate tensors that share a storage, and those
are what a backend gets wrong.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

CPU = torch.device("cpu")


@dataclass
class Placed:
    """An argument that goes to `device`, wherever the others go."""

    tensor: torch.Tensor
    device: torch.device = CPU


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the path and the value of everything in nested lists, tuples and dicts."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from leaves(value, f"{path}.{key}" if path else str(key))
    elif isinstance(tree, (list, tuple)):
        for index, value in enumerate(tree):
            yield from leaves(value, f"{path}[{index}]")
    else:
        yield path, tree


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, (list, tuple)):
        mapped = [map_leaves(function, value) for value in tree]
        return type(tree)(*mapped) if hasattr(tree, "_fields") else type(tree)(mapped)
    return function(tree)


def map_tensors(function: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    """A tensor that appears twice is mapped once."""
    mapped: dict[int, Any] = {}

    def visit(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if id(leaf) not in mapped:
            mapped[id(leaf)] = function(leaf)
        return mapped[id(leaf)]

    return map_leaves(visit, tree)


def is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized


def whole_storage(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(tensor.untyped_storage())


def copy_to(tree: Any, device: torch.device, *, requires_grad: bool = True) -> Any:
    """A copy of `tree` whose tensors are new leaves on `device`, and that names it for the CPU."""
    storages: dict[object, torch.UntypedStorage] = {}
    tensors: dict[object, torch.Tensor] = {}

    def copy_plain(tensor: torch.Tensor, target: torch.device) -> torch.Tensor:
        key = (tensor.untyped_storage(), target)
        if key not in storages:
            copied = whole_storage(tensor, torch.uint8).to(target, copy=True)
            storages[key] = copied.untyped_storage()
        copy = torch.empty(0, dtype=tensor.dtype, device=target)
        copy.set_(storages[key], tensor.storage_offset(), tensor.shape, tensor.stride())
        if tensor.is_conj():
            copy = copy.conj().detach()
        if tensor.is_neg():
            copy = torch.ops.aten._neg_view(copy).detach()
        return copy

    def copy_tensor(tensor: torch.Tensor, target: torch.device) -> torch.Tensor:
        key = (id(tensor), target)
        if key not in tensors:
            plain = is_plain(tensor)
            copy = copy_plain(tensor, target) if plain else tensor.detach().to(target, copy=True)
            tensors[key] = copy.requires_grad_(requires_grad and tensor.requires_grad)
        return tensors[key]

    def visit(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor) and leaf.is_cpu:
            return copy_tensor(leaf, device)
        if isinstance(leaf, Placed):
            return copy_tensor(leaf.tensor, leaf.device)
        if isinstance(leaf, (str, torch.device)) and str(leaf) == "cpu":
            return type(leaf)(device)
        return leaf

    return map_leaves(visit, tree)


def with_gaps(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, with an offset, and an element that must not be touched before each."""
    if not is_plain(tensor) or not tensor.is_contiguous():
        return tensor
    filler = torch.nan if tensor.is_floating_point() or tensor.is_complex() else 1
    spread = torch.full((*tensor.shape, 2), filler, dtype=tensor.dtype)[..., 1]
    return spread.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)
