"""Keeps the sanitizer quiet in `torch.distributed.pipelining`.

A stage learns its shapes by running its module once on `torch.empty` tensors. That is a computation
on unwritten memory, but one that the user can do nothing about.
"""

from typing import Any

import torch

from openreg._compat.patching import replace


def _zero_placeholders(make: Any) -> Any:
    def make_zeros(*args: Any, **kwargs: Any) -> torch.Tensor:
        tensor: torch.Tensor = make(*args, **kwargs)
        return tensor if tensor.is_cpu else tensor.zero_()

    return make_zeros


def register() -> None:
    # This waits for the whole package, so that receive buffers import the original by name.
    replace("torch.distributed.pipelining:_utils._make_tensor_from_meta", _zero_placeholders)
