"""The device's name, where it enters or leaves torch without passing the dispatcher."""

from typing import Any

import torch

from openreg._device_module import _utils
from openreg._simulator.cuda_mode.patches import Arguments, Patches


def to_openreg(value: object) -> object:
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("openreg", value.index)
    if isinstance(value, str) and value.partition(":")[0] == "cuda":
        return "openreg" + value.removeprefix("cuda")
    return value


def to_cuda(value: object) -> object:
    if isinstance(value, torch.device) and value.type == "openreg":
        return torch.device("cuda", value.index)
    return value


def _rename(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    return tuple(map(to_openreg, args)), {key: to_openreg(kwargs[key]) for key in kwargs}


def _name_bare_index(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """`torch.device(0)` is on the accelerator, and must equal what a tensor there reports."""
    is_index = len(args) == 1 and type(args[0]) is int
    return (("cuda", *args) if is_index else args), kwargs


def _rename_for_autocast(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
    """The older signatures have no device type, and mean CUDA."""
    if "device_type" in kwargs or (args and isinstance(args[0], str)):
        return _rename(args, kwargs)
    return ("openreg", *args), kwargs


def install(patches: Patches) -> None:
    builtins: Any = torch._C
    for owner in (builtins.TensorBase, builtins.StorageBase, torch.Generator, torch.Stream):
        patches.report_cuda(vars(owner)["device"])
    patches.report_cuda(vars(torch.Event)["device"])

    patches.rewrite_arguments(torch.device, _name_bare_index)
    for target in (
        builtins.StorageBase,
        torch.UntypedStorage,
        torch.Generator,
        torch.Stream,
        torch.Event,
        torch.Tensor._make_subclass,
        torch.Tensor._make_wrapper_subclass,
        # These make the device current before they dispatch.
        torch.asarray,
        torch.sparse_coo_tensor,
        torch.sparse_compressed_tensor,
        torch.sparse_csr_tensor,
        torch.sparse_csc_tensor,
        torch.sparse_bsr_tensor,
        torch.sparse_bsc_tensor,
    ):
        patches.rewrite_arguments(target, _rename)

    if to_dlpack := getattr(builtins, "_torchDeviceToDLDevice", None):
        patches.set(builtins, to_dlpack.__name__, lambda device: to_dlpack(to_openreg(device)))

    for switch in (torch.is_autocast_enabled, torch.set_autocast_enabled):
        patches.rewrite_arguments(switch, _rename_for_autocast)
    for accessor in (torch.get_autocast_dtype, torch.set_autocast_dtype):
        patches.rewrite_arguments(accessor, _rename)
    patches.set(torch, "get_autocast_gpu_dtype", lambda: torch.get_autocast_dtype("cuda"))
    patches.set(
        torch, "set_autocast_gpu_dtype", lambda dtype: torch.set_autocast_dtype("cuda", dtype)
    )

    for name in ("_accelerator_getAccelerator", "_get_accelerator"):
        patches.set(builtins, name, lambda check=False: torch.device("cuda"))
    get_device_module: Any = torch.get_device_module
    if hasattr(get_device_module, "cache_clear"):  # It remembers which the accelerator is.
        get_device_module.cache_clear()
        patches.callback(get_device_module.cache_clear)

    patches.set(_utils, "DEVICE_TYPES", (*_utils.DEVICE_TYPES, "cuda"))
