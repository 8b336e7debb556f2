"""Device tensors in `torch.multiprocessing`, DLPack and safetensors."""

import functools
from multiprocessing import reduction
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from openreg import _device_module
from openreg._compat.patching import extend, replace
from openreg._device_module import _utils
from openreg._integrations.sharing import storages as _sharing


def register() -> None:
    _utils.publish(_device_module, _sharing.ipc_collect)
    _device_module.memory._before_emptying.append(_sharing.close_spawned)
    extend(
        "multiprocessing.reduction:ForkingPickler._extra_reducers",
        lambda _: reduction.register(torch.UntypedStorage, _sharing.reduce_storage),
    )
    replace("torch._tensor:Tensor.__dlpack_device__", _name_the_device_for_dlpack)
    replace("safetensors.torch:safe_open", _let_safetensors_load)


def _let_safetensors_load(original: Any) -> Any:
    """safetensors knows a fixed list of device names, but takes any accelerator by its index."""

    def safe_open(*args: Any, **options: Any) -> Any:
        if str(options.get("device")).partition(":")[0] == "openreg":
            options["device"] = _utils.resolve(options["device"])
        return original(*args, **options)

    return safe_open


def _name_the_device_for_dlpack(original: Any) -> Any:
    """torch's capsules name it correctly, but this method has never heard of a renamed device."""

    @functools.wraps(original)
    def dlpack_device(self: torch.Tensor) -> Any:
        if (
            not torch.overrides.has_torch_function_unary(self)
            and self.device.type in _utils.DEVICE_TYPES
        ):
            return DLDeviceType.kDLExtDev, self.get_device()
        return original(self)

    return dlpack_device
