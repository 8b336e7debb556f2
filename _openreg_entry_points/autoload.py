"""Decides, at the end of `import torch`, whether to load openreg.

An exception from here would break `import torch` for every program in the environment.
"""

import contextlib
import importlib
import os
import warnings
from importlib.metadata import entry_points

# Set by `openreg run` and the pytest plugin, whose user has asked for openreg by name.
REQUIRED = "_OPENREG_REQUIRED"

# Native Linux, WSL, Jetson and ROCm.
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu", "/dev/kfd")


def autoload() -> None:
    """The `torch.backends` entry point. Never raises."""
    try:
        if os.environ.get(REQUIRED) == "1" or (
            _is_wanted() and not _has_other_backend() and not _has_real_accelerator()
        ):
            # If `import openreg` is what is importing torch, this returns at once, and that
            # import goes on to load the backend.
            importlib.import_module("openreg")
    except Exception as error:
        with contextlib.suppress(Warning):  # Under `-W error`, a warning is an exception too.
            warnings.warn(
                f"openreg was not loaded. {error} (OPENREG_AUTOLOAD=0 silences this.)", stacklevel=1
            )


def _is_wanted() -> bool:
    # A bad value loads the backend, which reports it with the other settings.
    return os.environ.get("OPENREG_AUTOLOAD", "").strip() != "0"


def _has_other_backend() -> bool:
    import torch

    # Entry points run in no fixed order, so another backend may be yet to load.
    return torch._C._get_privateuse1_backend_name() != "privateuseone" or any(
        entry.module != __name__ for entry in entry_points(group="torch.backends")
    )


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
