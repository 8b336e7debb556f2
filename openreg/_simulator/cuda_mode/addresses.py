"""Memory that the program holds by its address, with no tensor: raw allocations, and the blocks
that a pool's checkpoint brings back.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from openreg import _C, _device_module
from openreg._C import pools
from openreg._simulator.cuda_mode.devices import to_openreg
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.cuda_mode.pools import PoolId
from openreg._simulator.cuda_mode.streams import from_handle

_owners: dict[int, torch.UntypedStorage] = {}
_over_address: Any = torch._C._construct_storage_from_data_pointer


def allocate(size: int, stream: int) -> int:
    if size < 0:
        raise ValueError(f"Invalid memory size: {size}")
    with _device_module.stream(from_handle(stream)):
        storage = torch.UntypedStorage(size, device="openreg")
    _owners[storage.data_ptr()] = storage
    return storage.data_ptr()


def delete(address: int) -> None:
    if _owners.pop(address, None) is None and address != 0:
        raise RuntimeError(f"invalid device pointer: {address:#x}")


class Checkpoint(NamedTuple):
    pool: PoolId
    blocks: dict[int, tuple[int, int]]


def checkpoint(device: int, pool: PoolId) -> Checkpoint:
    return Checkpoint(pool, pools.live_blocks(device, pool))


def has_exactly(device: int, pool: PoolId, addresses: Iterable[int]) -> bool:
    return pools.live_blocks(device, pool).keys() == set(addresses)


def _by_address(handles: Iterable[int]) -> dict[int, torch.UntypedStorage]:
    """Each handle is a storage's `_cdata`."""
    storages = map(torch.UntypedStorage._new_with_weak_ptr, handles)
    return {storage.data_ptr(): storage for storage in storages}


def restore(
    device: int, state: Checkpoint, stale: Iterable[int], new_owners: Iterable[int]
) -> None:
    """Makes exactly the checkpoint's blocks live. The `stale` storages own those that are to go.

    The `new_owners` lie over blocks that come back, and from now on own them.
    """
    live, stale_at = pools.live_blocks(device, state.pool), _by_address(stale)
    surplus = [address for address in live if live[address] != state.blocks.get(address)]
    if not set(surplus) <= stale_at.keys() | _owners.keys():
        raise RuntimeError("A tensor that the checkpoint would free must be passed as stale")
    for address in surplus:
        if _owners.pop(address, None) is None:
            disown(stale_at[address])
    new_owner_at = _by_address(new_owners)
    for address, sizes in state.blocks.items():
        if live.get(address) != sizes:
            _owners[address] = pools.allocate_at(device, address, *sizes)
        if address in new_owner_at and address in _owners:
            pools.swap_owners(new_owner_at[address], _owners.pop(address))


def disown(storage: torch.UntypedStorage) -> None:
    """Frees the memory, and leaves the storage pointing at it."""
    pools.swap_owners(storage, _storage_over(storage.data_ptr(), storage.device, storage.nbytes()))


def _storage_over(address: int, device: torch.device, size: int) -> Any:
    _C.init()
    return _over_address(address, to_openreg(device), size)


def install(patches: Patches) -> None:
    patches.set(torch._C, "_construct_storage_from_data_pointer", _storage_over)
