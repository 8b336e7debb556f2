"""Which device each rank of an "nccl" group has. `Nccl.cpp` holds its collectives to that."""

import functools
import inspect
import os
import socket
from typing import Any

import torch
from torch.distributed import distributed_c10d

from openreg import _C, _device_module
from openreg._C import cuda_mode, nccl
from openreg._simulator.cuda_mode.patches import Patches

c10d: Any = distributed_c10d
# torch's newer backend picks a device when the group is made, and the older at its first use.
_HAS_NCCL2 = hasattr(c10d, "_nccl2_device")
# By a group's name: this rank's device, and whether it has the newer backend.
_placed: dict[str, tuple[int, bool]] = {}


def _backend_for_cuda(backend: str) -> str:
    by_device = dict(entry.rpartition(":")[::2] for entry in backend.lower().split(","))
    name = by_device.get("cuda", by_device.get("", ""))
    return "nccl" if name == c10d.Backend.UNDEFINED else name


def _default_device(global_rank: int) -> int:
    return int(os.environ.get("LOCAL_RANK", global_rank)) % _C.device_count()


def _find_clash(store: Any, rank: int, size: int, device: int) -> str:
    """Waits for the other ranks, as making the group does anyway."""
    store.set(str(rank), f"{cuda_mode.visible_devices()[device]} of {socket.gethostname()}")
    places = [store.get(str(each)).decode() for each in range(size)]
    for second, place in enumerate(places):
        if (first := places.index(place)) != second:
            return (
                f"NCCL error: Duplicate GPU detected: rank {first} and rank {second} both on CUDA "
                f"device {place}. Give each rank its own. OPENREG_DEVICE_COUNT makes more."
            )
    return ""


def _place(group: Any, given: dict[str, Any], names_devices: bool) -> None:
    name, rank = given["group_name"], given["group_rank"]
    is_nccl2 = _HAS_NCCL2 and _backend_for_cuda(given["backend"]) in ("nccl", "nccl2")
    if group.bound_device_id is not None:
        device = group.bound_device_id.index
    elif is_nccl2:
        members = given["global_ranks_in_group"]
        device = _default_device(members[rank] if members else rank)
        group.bound_device_id = torch.device("cuda", device)
        if not names_devices and _C.current_device() == 0 and device != 0:
            _C.set_device(device)
    else:
        return
    store = c10d.PrefixStore(f"{name}/devices", given["store"])
    # A fake group has no other ranks to answer.
    is_fake = "fake" in c10d.BackendConfig(given["backend"]).get_device_backend_map().values()
    clash = "" if is_fake else _find_clash(store, rank, given["group_size"], device)
    nccl.add_group(name, device, clash, is_nccl2)
    _placed[name] = device, is_nccl2


def install(patches: Patches) -> None:
    if not hasattr(c10d.Backend, "OCCL"):
        return
    make_group = c10d._new_process_group_helper
    names_devices = False

    @functools.wraps(_device_module.set_device)
    def set_device(device: Any) -> None:
        nonlocal names_devices
        names_devices = True
        _device_module.set_device(device)

    @functools.wraps(make_group)
    def make_and_place_group(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(make_group).bind(*args, **kwargs).arguments
        nccl.forget_group(given["group_name"])
        _placed.pop(given["group_name"], None)
        group, store = make_group(*args, **kwargs)
        is_nccl = _backend_for_cuda(given["backend"]).startswith("nccl")
        if is_nccl and isinstance(group, c10d.ProcessGroup) and _C.is_available():
            _place(group, given, names_devices)
        return group, store

    split = c10d.ProcessGroup.split_group

    def split_and_place_group(parent: Any, *args: Any, **kwargs: Any) -> Any:
        group = split(parent, *args, **kwargs)
        if group is not None and parent.group_name in _placed:
            device, is_nccl2 = _placed[group.group_name] = _placed[parent.group_name]
            nccl.add_group(group.group_name, device, "", is_nccl2)
        return group

    patches.set(c10d.ProcessGroup, "split_group", split_and_place_group)
    patches.set(torch.cuda, "set_device", set_device)
    patches.set(c10d, "_new_process_group_helper", make_and_place_group)
    nccl.check_collectives()
    patches.callback(nccl.stop_checking)
