"""Keeps the sanitizer quiet in `torch.distributed.pipelining`.

A stage learns its shapes by running its module once on `torch.empty` tensors. That is a computation
on unwritten memory, but one that the user can do nothing about.
"""

from types import ModuleType
from typing import Any

import torch

from openreg._compat.imports import when_imported
from openreg._compat.patching import require


def _zero_placeholders(package: ModuleType) -> None:
    """Receive buffers are not affected: by now their modules have imported the function."""
    module = package._utils
    require(module, "_make_tensor_from_meta")
    make = module._make_tensor_from_meta

    def make_zeros(*args: Any, **kwargs: Any) -> torch.Tensor:
        tensor: torch.Tensor = make(*args, **kwargs)
        return tensor if tensor.is_cpu else tensor.zero_()

    vars(module)["_make_tensor_from_meta"] = make_zeros


def register() -> None:
    when_imported("torch.distributed.pipelining", _zero_placeholders)
