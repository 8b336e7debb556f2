"""openreg's `torch.backends` entry point: `loader`, held back until a program names the device.

Hardware is there to be used, but a simulator must not take over a program unasked.
"""

import os
import sys
from importlib.metadata import entry_points

from openreg_tools import dormant, loader

# Set by `openreg run` and the pytest plugin, whose user has asked for openreg by name.
REQUIRED = "_OPENREG_REQUIRED"
# Also set by those two, unless the user has. In CUDA mode, Transformers would fetch GPU code.
LIBRARY_SETTINGS = {"USE_HUB_KERNELS": "0"}
DORMANT = "dormant until a program names the device"

# What `autoload` did, for diagnosis. `None` until torch calls it.
outcome: str | None = None


def autoload() -> None:
    """Never raises, since that would break `import torch` for every program."""
    global outcome  # noqa: PLW0603
    try:
        loader.look_past_bare_folders()
        if _is_left_to_the_program():
            if "openreg" not in sys.modules:  # Otherwise its import is what is importing torch.
                dormant.begin(wake)
            outcome = DORMANT
        elif reason := reason_to_stand_aside():
            outcome = f"stood aside, because {reason}"
        else:
            loader.load()
            outcome = "`import torch` loads openreg"
    except Exception as error:
        outcome = f"failed. {error}"
        loader.warn_of(error)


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
        loader.load()
    except ImportError as error:
        raise RuntimeError(f"openreg cannot be loaded. {error}") from error


def reason_to_stand_aside() -> str | None:
    if os.environ.get(REQUIRED) == "1":
        return None
    if reason := loader.reason_to_stand_aside():
        return reason
    # Entry points run in no fixed order, so another backend may be yet to load. One for real
    # hardware has no such rule: if both gave way, neither would load.
    for entry in entry_points(group="torch.backends"):
        if entry.module != __name__:
            return f"the backend '{entry.name}' is installed"
    return None
