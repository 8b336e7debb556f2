"""Where torch's Python code chooses a precision from a fixed list of devices.

It takes a device that it does not know to have float64, and to be unable to sum half-precision
products in float32.
"""

import functools
from types import ModuleType
from typing import Any

import torch

from openreg._compat.imports import when_imported
from openreg._compat.patching import replace
from openreg._device_module import _utils


def _lacks_float64(tensor: torch.Tensor | None) -> bool:
    if tensor is None or tensor.device.type not in _utils.DEVICE_TYPES:
        return False
    capability = torch.accelerator.get_device_capability(tensor.get_device())
    return torch.float64 not in capability["supported_dtypes"]


def _print_without_float64() -> None:
    """Printing widens a tensor's extremes to choose a notation. The host can do that."""
    widen = torch._tensor_str.tensor_totype

    def widen_where_possible(tensor: torch.Tensor) -> Any:
        return widen(tensor.cpu() if _lacks_float64(tensor) else tensor)

    replace(torch._tensor_str, "tensor_totype", widen_where_possible)


def _unscale_without_float64(scaler_class: Any) -> None:
    """It inverts the scale in float64 and rounds. A division in float32 gives the same bits."""
    unscale = scaler_class.unscale_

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

    replace(scaler_class, "unscale_", unscale_)


def _accumulate_in_float32(module: ModuleType) -> None:
    """For chunked `linear_cross_entropy`, as on the CPU and on CUDA."""
    options = module.LinearCrossEntropyOptions
    choose = options._resolve_auto_acc_dtype

    def choose_as_for_the_cpu(dtype: torch.dtype, device: torch.device | None) -> Any:
        is_ours = device is not None and device.type in _utils.DEVICE_TYPES
        return choose(dtype, torch.device("cpu") if is_ours else device)

    replace(options, "_resolve_auto_acc_dtype", staticmethod(choose_as_for_the_cpu))


def register() -> None:
    _print_without_float64()
    _unscale_without_float64(torch.amp.GradScaler)
    when_imported(
        "torch.distributed.fsdp.sharded_grad_scaler",
        lambda module: _unscale_without_float64(module.ShardedGradScaler),
    )
    when_imported("torch.nn.modules.linear_cross_entropy_options", _accumulate_in_float32)
