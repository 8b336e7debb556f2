"""What NVML would tell, through `torch.cuda` and `pynvml`, and what `collect_env` prints.

Memory is the only reading that is real, and it is this process's. The rest are an idle card's.
"""

import os
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from torch.types import Device

from openreg import _C, _device_module
from openreg._C import cuda_mode
from openreg._device_module._utils import resolve
from openreg._simulator.cards import card
from openreg._simulator.cuda_mode import properties
from openreg._simulator.cuda_mode.patches import Patches

_DRIVER = "0.0 (simulated by openreg)"
_CELSIUS = 30
_MILLIWATTS = 50_000


def _reading(read: Callable[[int], int]) -> Callable[..., int]:
    return lambda device=None: read(resolve(device))


def _memory(device: int) -> SimpleNamespace:
    free, total = _device_module.mem_get_info(device)
    return SimpleNamespace(total=total, free=free, used=total - free, reserved=0)


def _megahertz(device: int) -> int:
    return card().clock_rate // 1000


def _list_processes(device: Device = None) -> str:
    used = _memory(index := resolve(device)).used / 2**20
    return f"GPU:{index}\nprocess {os.getpid():>10d} uses {used:>12.3f} MB GPU memory"


def _uuid(number: int) -> str:
    return f"GPU-{properties.uuid_of(number)}"


def describe_machine() -> dict[str, Any]:
    """The readings that never change, for `nvidia-smi`. It starts the devices."""
    return {
        "uuids": [_uuid(number) for number in range(cuda_mode.machine_device_count())],
        "name": _device_module.get_device_name(0),
        "capacity": _memory(0).total,
        "capability": card().capability,
        "megahertz": _megahertz(0),
        "celsius": _CELSIUS,
        "milliwatts": _MILLIWATTS,
        "driver": _DRIVER,
        "cuda": torch.version.cuda or "N/A",
    }


def _change_pynvml(patches: Patches, nvml: ModuleType) -> None:
    """A handle is the device's number on the machine. NVML ignores `CUDA_VISIBLE_DEVICES`."""

    def handle(index: int) -> SimpleNamespace:
        if not 0 <= index < cuda_mode.machine_device_count():
            raise nvml.NVMLError(nvml.NVML_ERROR_INVALID_ARGUMENT)
        return SimpleNamespace(number=index)

    def memory(device: Any, version: object = None) -> SimpleNamespace:
        if device.number in (visible := cuda_mode.visible_devices()):
            return _memory(visible.index(device.number))
        total = _memory(0).total
        return SimpleNamespace(total=total, free=total, used=0, reserved=0)

    def unsupported(*args: object, **kwargs: object) -> NoReturn:
        raise nvml.NVMLError(nvml.NVML_ERROR_NOT_SUPPORTED)

    answers: dict[str, Callable[..., object]] = {
        "nvmlInit": lambda: None,
        "nvmlInitWithFlags": lambda flags: None,
        "nvmlShutdown": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: _DRIVER,
        "nvmlDeviceGetCount": cuda_mode.machine_device_count,
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetIndex": lambda device: device.number,
        "nvmlDeviceGetName": lambda device: _device_module.get_device_name(0),
        "nvmlDeviceGetUUID": lambda device: _uuid(device.number),
        "nvmlDeviceGetCudaComputeCapability": lambda device: card().capability,
        "nvmlDeviceGetMemoryInfo": memory,
        "nvmlDeviceGetUtilizationRates": lambda device: SimpleNamespace(gpu=0, memory=0),
        "nvmlDeviceGetTemperature": lambda device, sensor: _CELSIUS,
        "nvmlDeviceGetPowerUsage": lambda device: _MILLIWATTS,
        "nvmlDeviceGetClockInfo": lambda device, kind: _megahertz(0),
    }
    for name in [each for each in vars(nvml) if each.startswith(("nvmlDevice", "nvmlSystem"))]:
        answers.setdefault(name, unsupported)
    for name, answer in answers.items():
        if hasattr(nvml, name):  # Its releases differ, and any of them must still import.
            patches.set(nvml, name, answer)


def _describe_gpus(run: object) -> str:
    names = map(_device_module.get_device_name, range(_C.device_count()))
    return "\n".join(f"GPU {at}: {name} (simulated by openreg)" for at, name in enumerate(names))


def _change_collect_env(patches: Patches, module: ModuleType) -> None:
    patches.set(module, "get_gpu_info", _describe_gpus)


def install(patches: Patches) -> None:
    readings: dict[str, Callable[[int], int]] = {
        "clock_rate": _megahertz,
        "device_memory_used": lambda device: int(_memory(device).used),
        "memory_usage": lambda device: 0,
        "power_draw": lambda device: _MILLIWATTS,
        "temperature": lambda device: _CELSIUS,
        "utilization": lambda device: 0,
    }
    for name, read in readings.items():
        answer = _reading(read)
        vars(answer).update(vars(getattr(torch.cuda, name)))  # Dynamo reads `__wrapped__`.
        patches.set(torch.cuda, name, answer)
    for module in (torch.cuda, torch.cuda.memory):
        patches.set(module, "list_gpu_processes", _list_processes)
    # They tell an outside profiler when to record, and none listens.
    for name in ("start", "stop"):
        patches.set(torch.cuda.profiler, name, lambda: None)
    patches.when_imported("pynvml", _change_pynvml)
    patches.when_imported("torch.utils.collect_env", _change_collect_env)
