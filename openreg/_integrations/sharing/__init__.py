"""Device tensors in `torch.multiprocessing`, DLPack and safetensors."""

import functools
from multiprocessing import reduction
from types import ModuleType
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from openreg import _device_module
from openreg._compat.imports import when_imported
from openreg._device_module import _utils
from openreg._integrations.sharing import storages as _sharing


def register() -> None:
    _utils.publish(_device_module, _sharing.ipc_collect)
    _device_module.memory._before_emptying.append(_sharing.close_spawned)
    reduction.register(torch.UntypedStorage, _sharing.reduce_storage)
    _name_the_device_for_dlpack()
    when_imported("safetensors.torch", _let_safetensors_load)


def _let_safetensors_load(module: ModuleType) -> None:
    """safetensors knows a fixed list of device names, but takes any accelerator by its index."""
    library: Any = module
    original = library.safe_open

    def safe_open(*args: Any, **options: Any) -> Any:
        if str(options.get("device")).partition(":")[0] == "openreg":
            options["device"] = _utils.resolve(options["device"])
        return original(*args, **options)

    library.safe_open = safe_open


def _name_the_device_for_dlpack() -> None:
    """torch's capsules name it correctly, but this method has never heard of a renamed device."""
    tensor_class: Any = torch.Tensor
    original = tensor_class.__dlpack_device__

    @functools.wraps(original)
    def dlpack_device(self: torch.Tensor) -> Any:
        if (
            not torch.overrides.has_torch_function_unary(self)
            and self.device.type in _utils.DEVICE_TYPES
        ):
            return DLDeviceType.kDLExtDev, self.get_device()
        return original(self)

    tensor_class.__dlpack_device__ = dlpack_device
