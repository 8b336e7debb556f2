"""What Dynamo and Inductor ask of the device, whichever language the kernels are in."""

from typing import Any

from torch._dynamo.device_interface import DeviceInterface

from openreg import _device_module


class Interface(DeviceInterface):
    device: Any = _device_module.device
    Event: Any = _device_module.Event
    Stream: Any = _device_module.Stream

    class Worker(DeviceInterface.Worker):
        current_device = staticmethod(_device_module.current_device)
        get_device_properties: Any = staticmethod(_device_module.get_device_properties)

    current_device = staticmethod(_device_module.current_device)
    device_count = staticmethod(_device_module.device_count)
    is_available = staticmethod(_device_module.is_available)
    is_bf16_supported = staticmethod(_device_module.is_bf16_supported)
    memory_allocated = staticmethod(_device_module.memory_allocated)
    set_device = staticmethod(_device_module.set_device)
    synchronize = staticmethod(_device_module.synchronize)
