"""Decides, at the end of `import torch`, whether to load openreg.

An exception from here would break `import torch` for every program in the environment.
"""

import contextlib
import importlib
import os
import sys  # SIMULATOR ONLY
import warnings
from importlib.metadata import entry_points  # SIMULATOR ONLY

# SIMULATOR ONLY BEGIN
from openreg_tools import dormant

# Set by `openreg run` and the pytest plugin, whose user has asked for openreg by name.
REQUIRED = "_OPENREG_REQUIRED"
# Also set by those two, unless the user has. In CUDA mode, Transformers would fetch GPU code.
LIBRARY_SETTINGS = {"USE_HUB_KERNELS": "0"}
DORMANT = "dormant until a program names the device"
# SIMULATOR ONLY END

# Native Linux, WSL, Jetson and ROCm.
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu", "/dev/kfd")

# What `autoload` did, for diagnosis. `None` until torch calls it.
outcome: str | None = None


def autoload() -> None:
    """The `torch.backends` entry point. Never raises."""
    global outcome  # noqa: PLW0603
    try:
        # SIMULATOR ONLY BEGIN
        # Hardware is there to be used, but a simulator must not take over a program unasked.
        if _is_left_to_the_program():
            if "openreg" not in sys.modules:  # Otherwise its import is what is importing torch.
                dormant.begin(wake)
            outcome = DORMANT
            return
        # SIMULATOR ONLY END
        if reason := reason_to_stand_aside():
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


# SIMULATOR ONLY BEGIN
def _is_left_to_the_program() -> bool:
    setting = os.environ.get("OPENREG_AUTOLOAD", "").strip()
    return setting not in ("0", "1") and os.environ.get(REQUIRED) != "1"


def wake() -> None:
    """Loads a dormant openreg, or waits for the thread that is.

    Raises `RuntimeError` where autoload would not have loaded it.
    """
    import torch

    if "openreg" not in sys.modules:
        if torch._C._get_privateuse1_backend_name() != "privateuseone":
            dormant.abandon()  # The other backend may even have our name.
            return
        if reason := reason_to_stand_aside():
            raise RuntimeError(
                f"openreg stood aside, because {reason}. `import openreg` loads it regardless."
            )
    try:
        importlib.import_module("openreg")
    except ImportError as error:
        raise RuntimeError(f"openreg cannot be loaded. {error}") from error


# SIMULATOR ONLY END


def reason_to_stand_aside() -> str | None:
    import torch

    # SIMULATOR ONLY BEGIN
    if os.environ.get(REQUIRED) == "1":
        return None
    # SIMULATOR ONLY END
    # The backend reports a bad value with the other settings.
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
