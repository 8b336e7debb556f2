"""What Triton asks of a GPU's driver."""

from typing import Any

import torch
import triton
from triton.backends.driver import DriverBase
from triton.backends.nvidia.driver import CudaDriver, ty_to_cpp

from openreg import _C, _device_module
from openreg._C import simulator
from openreg._simulator.cards import card, is_cuda_mode
from openreg._simulator.cuda_mode.properties import get_device_properties
from openreg._simulator.cuda_mode.streams import handle_of
from openreg._simulator.triton.compiler import LIBRARY, Target
from openreg._simulator.triton.launcher import Launcher
from openreg._simulator.triton.resources import most_threads, read_usage

simulator.add_framework(LIBRARY)  # A launch is credited to its caller.


class _Utils:
    @staticmethod
    def get_device_properties(device: int) -> dict[str, int]:
        properties = get_device_properties(device)
        return {
            "max_shared_mem": properties.shared_memory_per_block_optin,
            "max_num_regs": properties.regs_per_multiprocessor,
            "multiprocessor_count": properties.multi_processor_count,
            "warpSize": properties.warp_size,
            "sm_clock_rate": properties.clock_rate,
            "mem_clock_rate": properties.memory_clock_rate,
            "mem_bus_width": properties.memory_bus_width,
        }

    @staticmethod
    def load_binary(name: str, binary: bytes, shared: int, device: int) -> tuple[object, ...]:
        """A module, its function, its registers and spills, and the most threads that it takes."""
        usage = read_usage(binary)
        return name, usage, usage.registers, usage.spills, most_threads(usage)

    @staticmethod
    def unload_module(module: object) -> None:
        """Python frees it."""


class Driver(DriverBase):
    utils = _Utils
    launcher_cls = Launcher

    get_current_device = staticmethod(_C.current_device)
    set_current_device = staticmethod(_device_module.set_device)
    map_python_to_cpp_type = staticmethod(ty_to_cpp)

    def __new__(cls) -> Any:
        """Outside CUDA mode, a real GPU keeps its kernels."""
        if not is_cuda_mode() and CudaDriver.is_active():
            return CudaDriver()
        return super().__new__(cls)

    @classmethod
    def is_active(cls) -> bool:
        others = (
            each.driver for each in triton.backends.backends.values() if each.driver is not cls
        )
        return not any(each.is_active() for each in others)

    @staticmethod
    def get_device_capability(device: int) -> tuple[int, ...]:
        return card().capability

    def get_current_target(self) -> Target:
        major, minor = card().capability
        return Target("cuda", 10 * major + minor, 32)

    @staticmethod
    def get_current_stream(device: int) -> int:
        return handle_of(_C.current_stream(device))

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda" if is_cuda_mode() else "openreg", _C.current_device())

    def get_device_interface(self) -> Any:
        return torch.cuda if is_cuda_mode() else _device_module

    def get_benchmarker(self) -> Any:
        from triton.testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        """The device has no cache to clear."""

    def clear_cache(self, cache: None) -> None:
        pass


def is_active() -> bool:
    return isinstance(triton.runtime.driver.active, Driver)
