"""Lets `torch.library.opcheck` check autograd on this device. torch's check has a fixed list."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from openreg._compat.patching import replace

_AUTOGRAD_KEYS = ("AutogradPrivateUse1", "Autograd", "CompositeImplicitAutograd")


def register() -> None:
    replace(
        "torch.testing._internal.optests.generate_tests:autograd_registration_check",
        lambda original: functools.partial(_check, original),
    )


def _tensors(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _check(original: Callable[..., None], op: Any, args: Any, kwargs: Any) -> None:
    """An operator with no autograd kernel must not build a graph in its kernel for the device."""
    inputs = _tensors((args, kwargs))
    if not any(tensor.device.type == "openreg" for tensor in inputs):
        original(op, args, kwargs)
        return
    if any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), k) for k in _AUTOGRAD_KEYS):
        return
    outputs = _tensors(op._op_dk(torch.DispatchKey.PrivateUse1, *args, **kwargs))
    if any(out.requires_grad and not any(out is each for each in inputs) for out in outputs):
        raise AssertionError(
            f"{op.name()} has no autograd kernel, but its kernel for the device returns a tensor "
            "that requires a gradient. Register that kernel for the Autograd key, or as "
            "CompositeImplicitAutograd."
        )
