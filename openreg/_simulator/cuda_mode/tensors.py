"""CUDA in the tensor's own API: `is_cuda`, `type()` and the likes of `torch.cuda.FloatTensor`."""

from typing import Any

import torch

from openreg._simulator.cuda_mode.devices import to_openreg
from openreg._simulator.cuda_mode.patches import Patches

_TYPE_NAMES = (
    "BFloat16",
    "Bool",
    "Byte",
    "Char",
    "Double",
    "Float",
    "Half",
    "Int",
    "Long",
    "Short",
)
_Base: Any = torch._C.TensorBase
_set_cpu_type = torch.set_default_tensor_type
_default_type_is_cuda = False


class _TensorType(type):
    """The class of `torch.cuda.FloatTensor`. Calling one takes what `Tensor.new` does."""

    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return torch.empty(0, dtype=cls.dtype, device="cpu").cuda(device).new(*args)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch.Tensor) and instance.type() == _name_of(cls)


def _name_of(tensor_type: Any) -> str:
    return f"{tensor_type.__module__}.{tensor_type.__name__}"


def _tensor_type(name: str) -> _TensorType:
    members = {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype, "is_cuda": True}
    return _TensorType(name, (), members)


def _type(self: torch.Tensor, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    if dtype is None:
        return _Base.type(self).replace("torch.openreg.", "torch.cuda.")
    name = _name_of(dtype) if isinstance(dtype, type) else dtype
    if isinstance(name, str) and name.startswith("torch.cuda."):
        dtype = name.replace("torch.cuda.", "torch.openreg.")
    return _Base.type(self, dtype, non_blocking, **kwargs)


def _cuda(self: torch.Tensor, device: Any = None, *args: Any, **kwargs: Any) -> Any:
    """torch reads a bare index as the true accelerator's, which `cuda` would refuse."""
    device = torch.device("cuda", device) if isinstance(device, int) else device
    return _Base.cuda(self, device, *args, **kwargs)


def _new(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    """`new` takes a device only of the tensor's true type."""
    if "device" in kwargs:
        kwargs["device"] = to_openreg(kwargs["device"])
    return _Base.new(self, *args, **kwargs)


def _construct(cls: type, *args: Any, **kwargs: Any) -> Any:
    """`torch.Tensor(...)`, which follows the default type and not the default device."""
    if len(args) == 1 and isinstance(args[0], torch.Tensor):  # An alias, wherever that is.
        return _Base.__new__(cls, *args, **kwargs)
    tensor = torch.empty(0, device="cuda").new(*args, **kwargs)
    return tensor if cls is torch.Tensor else tensor.as_subclass(cls)


def _forget_default_type() -> None:
    global _default_type_is_cuda  # noqa: PLW0603
    if _default_type_is_cuda:
        del torch.Tensor.__new__
        torch.set_default_device(None)
    _default_type_is_cuda = False


def _set_default_type(kind: Any) -> None:
    """A CUDA type stands for a default dtype and a default device."""
    global _default_type_is_cuda  # noqa: PLW0603
    name = _name_of(kind) if isinstance(kind, type) else kind
    is_cuda = isinstance(name, str) and name.startswith("torch.cuda.")
    _set_cpu_type(name.replace("torch.cuda.", "torch.") if is_cuda else kind)
    _forget_default_type()  # A device that the program chose itself is left alone.
    if is_cuda:
        torch.set_default_device("cuda")
        torch.Tensor.__new__ = staticmethod(_construct)  # type: ignore[method-assign]
        _default_type_is_cuda = True


def install(patches: Patches) -> None:
    patches.set(torch.Tensor, "is_cuda", property(lambda self: self.device.type == "cuda"))
    patches.set(torch.Tensor, "type", _type)
    patches.set(torch.Tensor, "cuda", _cuda)
    patches.set(torch.Tensor, "new", _new)
    patches.set(torch, "set_default_tensor_type", _set_default_type)
    patches.callback(_forget_default_type)
    for name in _TYPE_NAMES:
        patches.set(torch.cuda, f"{name}Tensor", _tensor_type(f"{name}Tensor"))
