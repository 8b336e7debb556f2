"""The runtime's calls about devices."""

from openreg import _C, _device_module
from openreg._simulator.cards import card
from openreg._simulator.cuda_extensions.errors import Code, CudaError, from_c_string, to_c_string
from openreg._simulator.cuda_mode.properties import get_device_properties


def resident_blocks() -> int:
    """How many a multiprocessor holds, from the programming guide's table of capabilities."""
    fewer = {(7, 5): 16, (8, 6): 16, (8, 7): 16, (8, 9): 24, (12, 0): 24}
    return fewer.get(card().capability, 32)


def reserved_shared_bytes() -> int:
    """What the system takes of a multiprocessor's shared memory for each block."""
    return card().shared_memory_per_multiprocessor - card().shared_memory_per_block_optin


def device_count() -> int:
    return _C.device_count()


def current_device() -> int:
    return _C.current_device()


def check_device(device: int) -> None:
    if not 0 <= device < _C.device_count():
        raise CudaError(Code.InvalidDevice, f"There is no device {device}.")


def set_device(device: int) -> None:
    check_device(device)
    _C.set_device(device)


def synchronize_device() -> None:
    _device_module.synchronize()


def device_property(device: int, name_address: int) -> int:
    check_device(device)
    name = from_c_string(name_address)
    if name == "max_blocks_per_multi_processor":
        return resident_blocks()
    if name == "reserved_shared_memory_per_block":
        return reserved_shared_bytes()
    value = getattr(get_device_properties(device), name)
    return to_c_string(value) if isinstance(value, str) else int(value)
