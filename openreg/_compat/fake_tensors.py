"""Has fake tensors predict the shapes and strides that the device's results really have.

A compiler relies on that prediction. For a few operators torch assumes that every accelerator
answers as CUDA does, but here they run the CPU's kernel. A port removes each from the list when
it writes a kernel that follows torch's meta function.
"""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from openreg._compat.patching import extend

_LIKE_THE_CPU = {
    "aten::_convolution",
    "aten::_embedding_bag",
    "aten::_embedding_bag_forward_only",
    "aten::convolution",
    "aten::convolution_backward",
    "aten::nonzero_static",
}


def _moved(values: Any, device: torch.device | str) -> Any:
    def move(x: torch.Tensor) -> torch.Tensor:
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device)

    return tree_map_only(torch.Tensor, move, values)


def _predict_on_cpu(mode: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    devices = {x.device for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)}
    if [device.type for device in devices] != ["openreg"]:
        return NotImplemented  # torch goes on to its own rule, which also refuses a mixture.
    with mode:
        return _moved(op(*_moved(args, "cpu"), **_moved(kwargs, "cpu")), devices.pop())


def register() -> None:
    rule = (lambda op: op.name() in _LIKE_THE_CPU, _predict_on_cpu)
    extend(
        "torch._subclasses.fake_impls:op_implementations_checks",
        lambda rules: rules.insert(0, rule),  # First, since torch has rules of its own for these.
    )
