"""What a device says of itself: the card's figures, or without one an A100's limits."""

import hashlib
import re
import uuid
import warnings
from dataclasses import dataclass

import torch
from torch.types import Device

from openreg import _C, _device_module
from openreg._C import cuda_mode
from openreg._device_module._utils import _get_device_index
from openreg._simulator.cards import card
from openreg._simulator.cuda_mode.patches import Patches


def uuid_of(number: int) -> uuid.UUID:
    """`number` counts the machine's devices, hidden ones too."""
    return uuid.UUID(bytes=hashlib.sha256(f"openreg {number}".encode()).digest()[:16])


@dataclass(frozen=True)
class _CudaDeviceProperties:
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    uuid: uuid.UUID
    pci_bus_id: int
    gcnArchName: str
    L2_cache_size: int
    clock_rate: int
    max_threads_per_multi_processor: int
    memory_bus_width: int
    memory_clock_rate: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    # The same on every card.
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    max_threads_per_block: int = 1024
    pci_device_id: int = 0
    pci_domain_id: int = 0
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 49152
    warp_size: int = 32
    xcc_count: int = 1


def _existing(device: Device) -> int:
    _C.init()
    index = _get_device_index(device, optional=True)
    if not 0 <= index < _C.device_count():
        raise AssertionError("Invalid device id")
    return index


def get_device_name(device: Device = None) -> str:
    return get_device_properties(device).name


def get_device_properties(device: Device = None) -> _CudaDeviceProperties:
    own = _device_module.get_device_properties(_existing(device))._asdict()
    figures = {
        name: getattr(card(), name)
        for name in _CudaDeviceProperties.__annotations__
        if hasattr(card(), name)
    }
    own["major"], own["minor"] = card().capability
    index, visible = _existing(device), cuda_mode.visible_devices()
    number = visible[index] if index < len(visible) else index  # The variable may have changed.
    return _CudaDeviceProperties(
        **figures | own, uuid=uuid_of(number), pci_bus_id=number + 1, gcnArchName=own["name"]
    )


def get_device_capability(device: Device = None) -> tuple[int, int]:
    _existing(device)
    return card().capability


def is_bf16_supported(including_emulation: bool = True) -> bool:
    return _device_module.is_bf16_supported() and (including_emulation or card().has("bfloat16"))


def can_device_access_peer(device: Device, peer_device: Device) -> bool:
    return _existing(device) != _existing(peer_device)


def _get_arch_list() -> list[str]:
    """What torch was built for, which need not include the card. A CPU build names the card."""
    built_for: str | None = getattr(torch._C, "_cuda_getArchFlags", lambda: None)()
    return built_for.split() if built_for else ["sm_{}{}".format(*card().capability)]


def _warn_of_missing_kernels() -> None:
    """As torch does when it finds a card that is older than all that it was built for."""
    named = _C.cards.profile().card  # A name that is no card's fails later, at the first use.
    if named is None:
        return
    architectures = _get_arch_list()
    oldest = min(int(re.sub(r"\D", "", each)) for each in architectures)
    major, minor = named.capability
    if 10 * major + minor < oldest:
        warnings.warn(
            f"{named.name} with CUDA capability sm_{major}{minor} is not compatible with the "
            f"current PyTorch installation, which has kernels for {' '.join(architectures)}. "
            "openreg runs the program as a build with kernels for this card would.",
            stacklevel=1,
        )


def install(patches: Patches) -> None:
    _warn_of_missing_kernels()
    for function in (
        can_device_access_peer,
        get_device_capability,
        get_device_name,
        get_device_properties,
        is_bf16_supported,
    ):
        patches.set(torch.cuda, function.__name__, function)
    patches.set(torch.cuda, "get_arch_list", _get_arch_list)
    patches.set(torch.cuda, "_CudaDeviceProperties", _CudaDeviceProperties)
