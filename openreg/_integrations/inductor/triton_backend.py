"""Inductor's Triton kernels for the device, in place of the C++ ones of `backend`.

It needs a Triton backend whose driver is active, and learns about the hardware from that driver.
"""

from types import SimpleNamespace
from typing import Any, NoReturn

import torch
from torch._dynamo.device_interface import register_interface_for_device
from torch._inductor.codegen.common import (
    DeviceOpOverrides,
    register_backend_for_device,
    register_device_op_overrides,
)
from torch._inductor.codegen.triton import TritonScheduling
from torch._inductor.codegen.wrapper import PythonWrapperCodegen

from openreg import _device_module
from openreg._compat.patching import extend
from openreg._device_module._utils import _get_device_index
from openreg._integrations.inductor.interface import Interface

try:
    from triton.runtime import driver
except ImportError as error:
    raise RuntimeError("OPENREG_INDUCTOR=triton needs Triton, which is not installed.") from error


def raw_stream(index: int) -> int:
    """The current stream, as the Triton backend's launcher takes it."""
    return int(driver.active.get_current_stream(index))


def _exchange_device(index: int) -> int:
    previous = _device_module.current_device()
    _device_module.set_device(index)
    return previous


def _properties(device: torch.types.Device = None) -> SimpleNamespace:
    """What Inductor sizes its blocks and splits its reductions by."""
    index = _get_device_index(device, optional=True)
    figures = driver.active.utils.get_device_properties(index)
    return SimpleNamespace(
        **_device_module.get_device_properties(index)._asdict()
        | {
            "multi_processor_count": figures["multiprocessor_count"],
            "warp_size": driver.active.get_current_target().warp_size,
        }
    )


# LITERALINCLUDE START: triton-interface.
class _Interface(Interface):
    class Worker(Interface.Worker):
        get_device_properties = staticmethod(_properties)

    exchange_device: Any = staticmethod(_exchange_device)
    get_raw_stream: Any = staticmethod(raw_stream)
    maybe_exchange_device: Any = staticmethod(_exchange_device)

    @staticmethod
    def get_compute_capability(device: torch.types.Device = None) -> Any:
        return driver.active.get_current_target().arch

    @staticmethod
    def is_gpu() -> bool:
        return True

    @staticmethod
    def is_triton_capable(device: torch.types.Device = None) -> bool:
        return True


# LITERALINCLUDE END: triton-interface.


# LITERALINCLUDE START: triton-registration.
class _Overrides(DeviceOpOverrides):
    """Lines of the generated Python."""

    def import_get_raw_stream_as(self, name: str) -> str:
        return f"from {__name__} import raw_stream as {name}"

    def device_guard(self, device_idx: Any) -> str:
        return f"torch.openreg.device({device_idx})"

    def set_device(self, device_idx: Any) -> str:
        return f"torch.openreg.set_device({device_idx})"

    def current_stream(self) -> str:
        return "torch.openreg.current_stream()"

    def synchronize(self) -> str:
        return "torch.openreg.synchronize()"


class _UnsupportedWrapper(PythonWrapperCodegen):
    @staticmethod
    def create(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("Only Inductor's Python wrapper can launch Triton on openreg.")


def register() -> None:
    register_interface_for_device("openreg", _Interface)
    extend("torch._inductor.utils:GPU_TYPES", lambda types: types.append("openreg"))
    register_device_op_overrides("openreg", _Overrides())
    register_backend_for_device(
        "openreg", TritonScheduling, PythonWrapperCodegen, _UnsupportedWrapper, _UnsupportedWrapper
    )


# LITERALINCLUDE END: triton-registration.
