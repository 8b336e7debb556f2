"""Lets Dynamo trace `torch.openreg`'s stream functions, where it would break the graph.

It cannot look into the bindings that they call, but it knows `torch.accelerator`.
"""

import contextlib
from typing import Any

import torch


def _stream(stream: torch.Stream | None) -> Any:
    return contextlib.nullcontext() if stream is None else stream


def register() -> None:
    module: Any = torch.get_device_module("openreg")
    module.stream._torchdynamo_inline = _stream
    module.current_stream._torchdynamo_inline = torch.accelerator.current_stream
    module.synchronize._torchdynamo_inline = torch.accelerator.synchronize
