"""Shows a script the card's memory, and not the far larger device that lets it carry on."""

import torch

from openreg import _C
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.fit import UNLIMITED, Request


def install(patches: Patches, request: Request) -> None:
    properties, set_fraction = _C.device_properties, _C.set_memory_fraction
    fractions: dict[int, float] = {}

    def device_properties(device: int) -> tuple[str, int, int, int, int]:
        name, major, minor, _, multiprocessors = properties(device)
        return name, major, minor, request.capacity, multiprocessors

    def memory_info(device: int) -> tuple[int, int]:
        return max(0, request.room - torch.cuda.memory_reserved(device)), request.capacity

    def set_memory_fraction(device: int, fraction: float) -> None:
        set_fraction(device, min(fraction * request.capacity, request.room) / UNLIMITED)
        fractions[device] = fraction

    patches.set(_C, "device_properties", device_properties)
    patches.set(_C, "set_memory_fraction", set_memory_fraction)
    patches.set(_C, "memory_fraction", lambda device: fractions.get(device, 1.0))
    patches.set(torch._C, "_accelerator_getMemoryInfo", memory_info)
