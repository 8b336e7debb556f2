"""What older versions of torch need."""

from typing import Any

import torch
from torch.distributed import distributed_c10d


def choose_default_backends() -> None:
    """Gives each group a default backend that it has.

    torch 2.13 assumes Gloo when no backend is named. For a list such as "cpu:gloo" it chooses none
    at all once any plugin is registered, which would affect programs that never use the device.
    """
    if hasattr(distributed_c10d, "_get_default_backend_type_for_backend_config"):
        return
    group_class: Any = distributed_c10d.ProcessGroup
    register = group_class._register_backend

    def register_backend(
        group: Any, device: torch.device, backend_type: Any, backend: Any = None
    ) -> None:
        register(group, device, backend_type, backend)
        has_only_ours = [each.type for each in group._device_types] == ["openreg"]
        if has_only_ours or group._get_backend_name() == "undefined":
            group._set_default_backend(backend_type)

    group_class._register_backend = register_backend
