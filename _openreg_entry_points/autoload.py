"""Decides, at the end of `import torch`, whether to load openreg.

An exception from here would break `import torch` for every program in the environment.
"""

import contextlib
import importlib
import os
import warnings
from importlib.metadata import entry_points  # SIMULATOR ONLY

# SIMULATOR ONLY BEGIN
# Set by `openreg run` and the pytest plugin, whose user has asked for openreg by name.
REQUIRED = "_OPENREG_REQUIRED"
# SIMULATOR ONLY END

# Native Linux, WSL, Jetson and ROCm.
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu", "/dev/kfd")

# What `autoload` did, for diagnosis. `None` until torch calls it.
outcome: str | None = None


def autoload() -> None:
    """The `torch.backends` entry point. Never raises."""
    global outcome  # noqa: PLW0603
    try:
        if reason := _reason_to_stand_aside():
            outcome = f"stood aside, because {reason}"
            return
        # If `import openreg` is what is importing torch, this returns at once, and that import
        # goes on to load the backend.
        importlib.import_module("openreg")
        outcome = "`import torch` loads openreg"
    except Exception as error:
        outcome = f"failed. {error}"
        with contextlib.suppress(Warning):  # Under `-W error`, a warning is an exception too.
            warnings.warn(
                f"openreg was not loaded. {error} (OPENREG_AUTOLOAD=0 silences this.)", stacklevel=1
            )


def _reason_to_stand_aside() -> str | None:
    import torch

    # SIMULATOR ONLY BEGIN
    if os.environ.get(REQUIRED) == "1":
        return None
    # SIMULATOR ONLY END
    # A bad value loads the backend, which reports it with the other settings.
    if os.environ.get("OPENREG_AUTOLOAD", "").strip() == "0":
        return "OPENREG_AUTOLOAD is 0"
    if (name := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        return f"the backend '{name}' is loaded"
    # SIMULATOR ONLY BEGIN
    # Entry points run in no fixed order, so another backend may be yet to load. One for real
    # hardware has no such rule: if both gave way, neither would load.
    for entry in entry_points(group="torch.backends"):
        if entry.module != __name__:
            return f"the backend '{entry.name}' is installed"
    # SIMULATOR ONLY END
    if _has_real_accelerator():
        return f"a real {torch.accelerator.current_accelerator()} device is visible"
    return None


def _has_real_accelerator() -> bool:
    import torch

    built_for = torch.accelerator.current_accelerator()
    if built_for is None:
        return False
    if built_for.type != "cuda":
        return torch.accelerator.is_available()
    # `torch.cuda.is_available()` would start the CUDA driver, after which no child can be forked.
    has_driver = any(os.path.exists(path) for path in _GPU_DEVICE_FILES)
    return has_driver and bool(torch.cuda._parse_visible_devices())
