"""`torch.multiprocessing` would send a tensor that reports "cuda" through NVIDIA's driver."""

from multiprocessing import reduction
from typing import Any

import torch
from torch.multiprocessing import reductions

from openreg._build import PARTS
from openreg._simulator.cuda_mode.patches import Patches


def install(patches: Patches) -> None:
    original: Any = reductions.reduce_tensor

    def reduce_tensor(tensor: torch.Tensor) -> Any:
        """Sends the storage as torch sends the CPU's. torch takes other layouts apart first."""
        is_plain = tensor.layout == torch.strided and not tensor.is_nested
        if not (tensor.is_cuda and is_plain and tensor.is_leaf):
            return original(tensor)
        if "sharing" not in PARTS:
            raise NotImplementedError("Sending a device tensor needs openreg's part 'sharing'")
        torch.utils.hooks.warn_if_has_hooks(tensor)
        layout = (tensor.storage_offset(), tensor.size(), tensor.stride(), tensor.requires_grad)
        return reductions.rebuild_tensor, (type(tensor), tensor._typed_storage(), layout)

    patches.set(reductions, "reduce_tensor", reduce_tensor)
    for kind in (torch.Tensor, torch.nn.Parameter):
        reduction.register(kind, reduce_tensor)
        patches.callback(reduction.register, kind, original)
