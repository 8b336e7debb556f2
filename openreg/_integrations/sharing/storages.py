"""Device storages in messages between processes. See Note [Sharing between processes]."""

import os
import weakref
from multiprocessing import context, reduction
from typing import Any

import torch
from torch.multiprocessing import reductions

from openreg._C import sharing

# A new process inherits its descriptors by number, so they stay open here until it has started.
_for_spawn: "weakref.WeakKeyDictionary[Any, list[weakref.finalize[..., Any]]]" = (
    weakref.WeakKeyDictionary()
)


def close_spawned() -> None:
    for process, closers in list(_for_spawn.items()):
        if getattr(process, "pid", None) is not None:
            for close in closers:
                close()


def ipc_collect() -> None:
    """Frees the memory of tensors that were sent to other processes, and that none still holds."""
    close_spawned()
    sharing.collect()


def _send(file: int) -> Any:
    """Gives the descriptor away, as something that can be pickled."""
    close_spawned()
    process = context.get_spawning_popen()
    if process is not None:
        _for_spawn.setdefault(process, []).append(weakref.finalize(process, os.close, file))
        return reduction.DupFd(file)
    try:
        return reduction.DupFd(file)
    finally:
        os.close(file)


def reduce_storage(storage: torch.UntypedStorage) -> Any:
    """torch's reduction, which takes every storage but CUDA's for the CPU's, with ours added."""
    if not sharing.is_ours(storage):
        return reductions.reduce_storage(storage)
    if storage.nbytes() == 0:
        return _rebuild_empty, (storage.device.index,)
    file, offset, size, device = sharing.lend(storage)
    return _rebuild, (_send(file), offset, size, device)


def _rebuild_empty(device: int) -> torch.UntypedStorage:
    return torch.UntypedStorage(0, device=torch.device("openreg", device))


def _rebuild(sent: Any, offset: int, size: int, device: int) -> torch.UntypedStorage:
    """Bytes that arrive twice give one storage, so that views stay views."""
    cache: Any = reductions
    file = sent.detach()
    try:
        key = (*cache.fd_id(file), offset, size)
        storage: torch.UntypedStorage | None = cache.storage_from_cache(torch.UntypedStorage, key)
        if storage is None:
            storage = sharing.borrow(file, offset, size, device)
            cache.shared_cache[key] = cache.StorageWeakRef(storage)
        return storage
    finally:
        os.close(file)
