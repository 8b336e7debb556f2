"""Where torch's Python code chooses a precision from a fixed list of devices.

It takes a device that it does not know to have float64, and to be unable to sum half-precision
products in float32.
"""

import functools
from typing import Any

import torch

from openreg._compat.patching import replace
from openreg._device_module import _utils


def _lacks_float64(tensor: torch.Tensor | None) -> bool:
    if tensor is None or tensor.device.type not in _utils.DEVICE_TYPES:
        return False
    capability = torch.accelerator.get_device_capability(tensor.get_device())
    return torch.float64 not in capability["supported_dtypes"]


def _print_without_float64(widen: Any) -> Any:
    """Printing widens a tensor's extremes to choose a notation. The host can do that."""
    return lambda tensor: widen(tensor.cpu() if _lacks_float64(tensor) else tensor)


def _unscale_without_float64(unscale: Any) -> Any:
    """It inverts the scale in float64 and rounds. A division in float32 gives the same bits."""

    @functools.wraps(unscale)
    def unscale_(scaler: Any, optimizer: torch.optim.Optimizer) -> None:
        scale: Any = getattr(scaler, "_scale", None)  # A disabled scaler has none.
        if not _lacks_float64(scale):
            unscale(scaler, optimizer)
            return
        scale.double = scale.float
        try:
            unscale(scaler, optimizer)
        finally:
            del scale.double

    return unscale_


def _accumulate_in_float32(choose: Any) -> Any:
    """For chunked `linear_cross_entropy`, as on the CPU and on CUDA."""

    def choose_as_for_the_cpu(dtype: torch.dtype, device: torch.device | None) -> Any:
        is_ours = device is not None and device.type in _utils.DEVICE_TYPES
        return choose(dtype, torch.device("cpu") if is_ours else device)

    return staticmethod(choose_as_for_the_cpu)


def register() -> None:
    replace("torch._tensor_str:tensor_totype", _print_without_float64)
    replace("torch.amp.grad_scaler:GradScaler.unscale_", _unscale_without_float64)
    replace(
        "torch.distributed.fsdp.sharded_grad_scaler:ShardedGradScaler.unscale_",
        _unscale_without_float64,
    )
    replace(
        "torch.nn.modules.linear_cross_entropy_options:"
        "LinearCrossEntropyOptions._resolve_auto_acc_dtype",
        _accumulate_in_float32,
    )
