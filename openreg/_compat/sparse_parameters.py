"""Has `Module.to` move a sparse COO parameter in place.

Core cannot point such a tensor at data on this device, and makes a new parameter instead. An
optimizer would go on updating the old one, and a tied weight would come apart.
"""

import functools
from typing import Any

import torch

from openreg._C import compat
from openreg._compat.patching import replace
from openreg._device_module import _utils


def _was_replaced_needlessly(old: torch.Tensor, new: torch.Tensor) -> bool:
    others = {old.device.type, new.device.type} - set(_utils.DEVICE_TYPES)
    return (
        old.device != new.device
        and others == {"cpu"}
        and not torch.__future__.get_overwrite_module_params_on_conversion()
    )


def _keep_sparse_parameters(apply: Any) -> Any:
    @functools.wraps(apply)
    def apply_in_place(module: Any, *args: Any, **kwargs: Any) -> Any:
        sparse = {k: p for k, p in module._parameters.items() if p is not None and p.is_sparse}
        result = apply(module, *args, **kwargs)
        for name, old in sparse.items():
            if _was_replaced_needlessly(old, new := module._parameters[name]):
                compat.set_sparse_data(old, new.detach())
                old.grad = new.grad
                module._parameters[name] = old
        return result

    return apply_in_place


def register() -> None:
    replace("torch.nn.modules.module:Module._apply", _keep_sparse_parameters)
