"""Process groups for CUDA tensors, which are all `occl`'s.

A group keeps the name that it was asked for, so `get_backend()` still says "nccl".
"""

import functools
from typing import Any

import torch
from torch.distributed import distributed_c10d

from openreg._simulator.cuda_mode.patches import Patches

c10d: Any = distributed_c10d


def _backend_of_each_device(config: Any) -> dict[str, str]:
    backends = dict(config.device_backend_map)
    if "openreg" in backends:
        backends["cuda"] = backends.pop("openreg")
    # Gloo takes CUDA tensors too. NCCL has several names, such as "nccl2" and "nccl-lazy".
    if (name := backends.get("cuda", "")) == "gloo" or name.startswith("nccl"):
        backends["cuda"] = "occl"
    return backends


def _serve_both_names(group: Any) -> None:
    """Python looks a backend up by a tensor's reported device, and C++ by its true one."""
    cuda = torch.device("cuda")
    if not isinstance(group, c10d.ProcessGroup) or cuda not in group._device_types:
        return
    custom = c10d.ProcessGroup.BackendType.CUSTOM
    group._register_backend(torch.device("openreg"), custom, group._get_backend(cuda))


def install(patches: Patches) -> None:
    if not hasattr(c10d.Backend, "OCCL"):
        return
    make_group = c10d._new_process_group_helper

    @functools.wraps(make_group)
    def make_group_for_openreg(*args: Any, **kwargs: Any) -> Any:
        group, store = make_group(*args, **kwargs)
        _serve_both_names(group)
        return group, store

    kinds = c10d.ProcessGroup.BackendType
    set_default = c10d.ProcessGroup._set_default_backend

    def set_default_backend(group: Any, kind: Any) -> None:
        set_default(group, kinds.CUSTOM if kind == kinds.NCCL else kind)

    patches.set(c10d.ProcessGroup, "_set_default_backend", set_default_backend)
    patches.set(c10d, "_new_process_group_helper", make_group_for_openreg)
    patches.set(c10d.BackendConfig, "get_device_backend_map", _backend_of_each_device)

    if not c10d.is_nccl_available():  # A CPU build of torch.
        patches.set(c10d, "_NCCL_AVAILABLE", True)
        # The first release with all that occl has, such as bfloat16 and PREMUL_SUM.
        patches.set(torch.cuda.nccl, "version", lambda: (2, 11, 1))
        patches.set(c10d, "default_pg_nccl_timeout", c10d.default_pg_timeout)
        patches.add(c10d, "ProcessGroupNCCL", type("ProcessGroupNCCL", (), {}))
