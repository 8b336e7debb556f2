"""Where torch assumes one of its own backends."""

from typing import Any

import torch


def choose_default_backends(register: Any) -> Any:
    """Has `register` give each group a default backend that it has.

    torch 2.13 assumes Gloo when no backend is named. For a list such as "cpu:gloo" it chooses none
    at all once any plugin is registered, which would affect programs that never use the device.
    """

    def register_backend(
        group: Any, device: torch.device, backend_type: Any, backend: Any = None
    ) -> None:
        register(group, device, backend_type, backend)
        has_only_ours = [each.type for each in group._device_types] == ["openreg"]
        if has_only_ours or group._get_backend_name() == "undefined":
            group._set_default_backend(backend_type)

    return register_backend


def never_occl(get_split_source: Any) -> Any:
    """`new_group` takes a backend that can split for NCCL, and calls what only that has."""

    def get_other_source(*args: Any, **kwargs: Any) -> Any:
        source = get_split_source(*args, **kwargs)
        return None if source is None or source.name() == "occl" else source

    return get_other_source
