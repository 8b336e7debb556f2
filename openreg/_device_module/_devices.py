"""Initialization, the current device, and device properties."""

from typing import NamedTuple

import torch
from torch.types import Device

from openreg import _C
from openreg._device_module import _utils
from openreg._device_module._utils import _get_device_index, resolve


def is_available() -> bool:
    """Whether the driver has a device. A bad setting is an error at first use, not a `False`."""
    return _C.is_available()


def init() -> None:
    """Reads the settings and starts the driver, as the first use of a device does."""
    _C.init()


def is_initialized() -> bool:
    """Whether a device has been used. False in a forked child."""
    return _C.is_initialized()


def device_count() -> int:
    """The number of devices, which `OPENREG_DEVICE_COUNT` sets. Does not initialize."""
    return _C.device_count()


def current_device() -> int:
    """The index of the calling thread's device."""
    return _C.current_device()


def set_device(device: Device) -> None:
    """Chooses the calling thread's device. A negative index does nothing."""
    index = _get_device_index(device)
    if index >= 0:
        _C.set_device(resolve(index))


def synchronize(device: Device = None) -> None:
    """Waits for every stream of a device."""
    _C.synchronize_device(resolve(device))


class device:
    """A context in which a device is current. A negative index changes nothing."""

    def __init__(self, device: Device) -> None:
        self.idx = _get_device_index(device, optional=True)
        self._previous: list[int] = []

    def __enter__(self) -> None:
        previous = current_device() if self.idx >= 0 else -1
        set_device(self.idx)
        self._previous.append(previous)

    def __exit__(self, *exception: object) -> None:
        set_device(self._previous.pop())


class device_of(device):
    """A context in which the device of a tensor or storage is current, if it is one of ours."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type in _utils.DEVICE_TYPES else -1)


class _DeviceProperties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


def get_device_properties(device: Device = None) -> _DeviceProperties:
    """A device's name, version, capacity and processors, as its driver reports them."""
    return _DeviceProperties(*_C.device_properties(resolve(device)))


def get_device_name(device: Device = None) -> str:
    """A device's name, as its driver reports it."""
    return get_device_properties(device).name


def get_device_capability(device: Device = None) -> tuple[int, int]:
    """A device's major and minor version."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """True unless `OPENREG_UNSUPPORTED_DTYPES` lists bfloat16."""
    return torch.bfloat16 in get_amp_supported_dtype()


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The dtypes that `torch.autocast` may use."""
    supported = torch.accelerator.get_device_capability(current_device())["supported_dtypes"]
    return [dtype for dtype in (torch.float16, torch.bfloat16) if dtype in supported]
