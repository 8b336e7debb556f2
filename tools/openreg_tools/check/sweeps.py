"""Compares a device with the CPU on one entry of PyTorch's databases. docs/check.md lists these.

Importing this module loads the databases, which takes seconds.
"""

import torch

from openreg_tools.check.comparison import Harness, assert_agrees
from openreg_tools.check.databases import mixing, modules, operators, optimizers
from openreg_tools.check.databases.sources import find


def operator(device: torch.device, name: str, dtype: torch.dtype, samples: int) -> None:
    """An OpInfo operator: as it is, in place, with `out=` and with gaps between elements."""
    harness = Harness(device.type)
    assert_agrees(operators.compare(harness, find(name), dtype, samples, backward=False))


def gradients(device: torch.device, name: str, dtype: torch.dtype, samples: int) -> None:
    """The gradients of an OpInfo operator."""
    harness = Harness(device.type)
    assert_agrees(operators.compare(harness, find(name), dtype, samples, forward=False))


def foreach(device: torch.device, name: str, dtype: torch.dtype, samples: int) -> None:
    """A foreach operator, such as `_foreach_add`."""
    assert_agrees(operators.compare_foreach(Harness(device.type), find(name), dtype, samples))


def module(device: torch.device, name: str, dtype: torch.dtype, samples: int) -> None:
    """A module, such as `nn.Linear`, in training and in evaluation."""
    assert_agrees(modules.compare(Harness(device.type), find(name), dtype, samples))


def optimizer(
    device: torch.device, name: str, implementation: str, dtype: torch.dtype, samples: int
) -> None:
    """An optimizer, whose `implementation` is "loop", "foreach" or "fused"."""
    harness = Harness(device.type)
    assert_agrees(optimizers.compare(harness, find(name), implementation, dtype, samples))


def device_rules(device: torch.device, name: str) -> None:
    """An operator must refuse each of its tensors on another device, unless CUDA allows it."""
    op = find(name)
    mixing.sweep(Harness(device.type), op, mixing.one_sample_of_each_kind(op))
