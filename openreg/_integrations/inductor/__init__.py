"""`torch.compile`'s default backend. See Note [Compiled kernels]."""

import importlib
import os
import sys
from typing import Any

import torch

SETTING = "OPENREG_INDUCTOR"


def chosen_language() -> str | None:
    """What the user has asked Inductor to write its kernels in: "cpp", "triton" or nothing."""
    value = os.environ.get(SETTING, "")
    if (word := value.strip().lower()) not in ("", "cpp", "triton"):
        raise RuntimeError(f"{SETTING} must be cpp or triton, but it is {value!r}.")
    return word or None


def _register_backend() -> None:
    name = "triton_backend" if chosen_language() == "triton" else "backend"
    importlib.import_module(f"{__name__}.{name}").register()


def register() -> None:
    """Leaves the hooks that Inductor calls before its first compilation."""
    module: Any = torch.get_device_module("openreg")
    module._inductor_backend_init = _register_backend
    look_up = module.__getattr__

    # torch 2.13 has no such hook, but asks for this name at the same moment.
    def register_on_request(name: str) -> object:
        if name == "Scheduling":
            _register_backend()
        return look_up(name)

    module.__getattr__ = register_on_request

    # It also asks only once, which may have been in a compilation for the CPU.
    common = sys.modules.get("torch._inductor.codegen.common")
    ask: Any = getattr(common, "init_backend_registration", None)
    if hasattr(ask, "cache_clear"):
        ask.cache_clear()
