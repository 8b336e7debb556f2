"""Copies a call's arguments to a device without changing anything else about them.

`Tensor.to` would close gaps, drop offsets and separate tensors that share a storage, and those
are what a backend gets wrong.
"""

from dataclasses import dataclass

import torch

CPU = torch.device("cpu")


@dataclass
class Placed:
    """An argument that goes to `device`, wherever the others go."""

    tensor: torch.Tensor
    device: torch.device = CPU


def leaves(tree, path=""):
    """Yields the path and the value of everything in nested lists, tuples and dicts."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from leaves(value, f"{path}.{key}" if path else str(key))
    elif isinstance(tree, (list, tuple)):
        for index, value in enumerate(tree):
            yield from leaves(value, f"{path}[{index}]")
    else:
        yield path, tree


def tensors_in(tree):
    return [leaf for _, leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]


def map_leaves(function, tree):
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, (list, tuple)):
        mapped = [map_leaves(function, value) for value in tree]
        return type(tree)(*mapped) if hasattr(tree, "_fields") else type(tree)(mapped)
    return function(tree)


def map_tensors(function, tree):
    """A tensor that appears twice is mapped once."""
    mapped = {}

    def visit(leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if id(leaf) not in mapped:
            mapped[id(leaf)] = function(leaf)
        return mapped[id(leaf)]

    return map_leaves(visit, tree)


def is_plain(tensor):
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized


def whole_storage(tensor, dtype):
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(tensor.untyped_storage())


def copy_to(tree, device, *, requires_grad=True):
    """A copy of `tree` whose tensors are new leaves on `device`, and that names it for the CPU."""
    storages = {}
    tensors = {}

    def copy_plain(tensor, target):
        key = (tensor.untyped_storage()._cdata, target)
        if key not in storages:
            copied = whole_storage(tensor, torch.uint8).to(target, copy=True)
            storages[key] = copied.untyped_storage()
        copy = torch.empty(0, dtype=tensor.dtype, device=target)
        copy.set_(storages[key], tensor.storage_offset(), tensor.shape, tensor.stride())
        torch._C._set_conj(copy, tensor.is_conj())
        torch._C._set_neg(copy, tensor.is_neg())
        return copy

    def copy_tensor(tensor, target):
        key = (id(tensor), target)
        if key not in tensors:
            plain = is_plain(tensor)
            copy = copy_plain(tensor, target) if plain else tensor.detach().to(target, copy=True)
            tensors[key] = copy.requires_grad_(requires_grad and tensor.requires_grad)
        return tensors[key]

    def visit(leaf):
        if isinstance(leaf, torch.Tensor) and leaf.is_cpu:
            return copy_tensor(leaf, device)
        if isinstance(leaf, Placed):
            return copy_tensor(leaf.tensor, leaf.device)
        if isinstance(leaf, (str, torch.device)) and str(leaf) == "cpu":
            return type(leaf)(device)
        return leaf

    return map_leaves(visit, tree)


def with_gaps(tensor):
    """The same values, with an offset, and an element that must not be touched before each."""
    if not is_plain(tensor) or not tensor.is_contiguous():
        return tensor
    filler = torch.nan if tensor.is_floating_point() or tensor.is_complex() else 1
    spread = torch.full((*tensor.shape, 2), filler, dtype=tensor.dtype)[..., 1]
    return spread.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)
