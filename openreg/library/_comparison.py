"""Compares a kernel with its reference, in values, gradients and what it does to its arguments."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import keystr, tree_leaves, tree_leaves_with_path, tree_map_only

Implementation = Callable[[list[Any]], Any]


def compare(
    title: str,
    kernel: Implementation,
    reference: Implementation,
    arguments: dict[str, Any],
    *,
    device: str | None,
    has_backward: bool,
    rtol: float | None,
    atol: float | None,
) -> None:
    """Both run on copies of `arguments` on `device`. Raises `AssertionError`, under `title`."""
    tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]
    differentiate_all = has_backward and not any(tensor.requires_grad for tensor in tensors)

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        # With the same strides, gaps included, since kernels so often get those wrong.
        storage = tensor.detach().as_strided((_extent(tensor),), (1,)).to(device, copy=True)
        moved = storage.as_strided(tensor.shape, tensor.stride()).detach()
        return moved.requires_grad_(tensor.requires_grad)

    def copies() -> dict[str, Any]:
        copied: dict[str, Any] = tree_map_only(torch.Tensor, copy, arguments)
        for each in copied.values() if differentiate_all else ():
            if isinstance(each, torch.Tensor) and (each.is_floating_point() or each.is_complex()):
                each.requires_grad_()
        return copied

    actual, expected = _observe(kernel, copies()), _observe(reference, copies())
    if actual.keys() != expected.keys():
        raise AssertionError(f"{title} gives {list(actual)}, but `reference` {list(expected)}.")
    for what, value in actual.items():
        try:
            torch.testing.assert_close(value, expected[what], rtol=rtol, atol=atol, equal_nan=True)
        except (AssertionError, TypeError) as error:
            raise AssertionError(f"{title} differs from `reference` in {what}. {error}") from None


def _extent(tensor: torch.Tensor) -> int:
    steps = ((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return 1 + sum(steps) if tensor.numel() else 0


@torch.enable_grad()
def _observe(implementation: Implementation, arguments: dict[str, Any]) -> dict[str, Any]:
    """Each output, tensor argument and gradient, by a name for messages."""
    tensors = {
        name + keystr(path): leaf
        for name, value in arguments.items()
        for path, leaf in tree_leaves_with_path(value)
        if isinstance(leaf, torch.Tensor)
    }
    inputs = {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
    outputs = tree_leaves(implementation(list(arguments.values())))
    seen = {f"output {index}": output for index, output in enumerate(outputs)}
    seen |= {f"what it leaves in '{name}'": tensor for name, tensor in tensors.items()}
    # Ones would hide a backward that ignores its argument. Each output has a seed of its own.
    weighted = [
        (output, _noise_like(output, seed))
        for seed, output in enumerate(outputs)
        if isinstance(output, torch.Tensor) and output.requires_grad
    ]
    if inputs and weighted:
        roots, weights = zip(*weighted, strict=True)
        gradients = torch.autograd.grad(
            roots, list(inputs.values()), weights, materialize_grads=True
        )
        seen |= {f"the gradient of '{n}'": g for n, g in zip(inputs, gradients, strict=True)}
    return seen


def _noise_like(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(tensor.shape, dtype=tensor.dtype, generator=generator, device="cpu")
    return noise.to(tensor.device)
