"""Decides, at the end of `import torch`, whether to load openreg.

An exception from here would break `import torch` for every program in the environment. This module
lies outside the `openreg` package because importing any part of that loads the backend.
"""

import contextlib
import importlib
import os
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

# Native Linux, WSL, Jetson and ROCm.
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu", "/dev/kfd")


def autoload() -> None:
    """The `torch.backends` entry point of a backend for hardware. Never raises."""
    try:
        look_past_bare_folders()
        if reason_to_stand_aside() is None:
            load()
    except Exception as error:
        warn_of(error)


class _InstalledPackageFinder:
    """Asks the finders that come after Python's own, such as an editable install's."""

    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name != "openreg":
            return None
        finders: list[Any] = sys.meta_path
        specs = (each.find_spec(name, None) for each in finders[finders.index(PathFinder) + 1 :])
        return next(filter(None, specs), None)


def look_past_bare_folders() -> None:
    """Python takes a folder called openreg beside a script, such as the clone, for the package."""
    spec = PathFinder.find_spec("openreg")
    if spec is not None and spec.origin is None and _InstalledPackageFinder.find_spec("openreg"):
        sys.meta_path.insert(0, _InstalledPackageFinder)
        empty = sys.modules.get("openreg")
        if empty is not None and empty.__file__ is None:
            importlib.reload(empty)


def load() -> None:
    # If `import openreg` is what is importing torch, this returns at once, and that import goes on
    # to load the backend.
    importlib.import_module("openreg")


def warn_of(error: Exception) -> None:
    with contextlib.suppress(Warning):  # Under `-W error`, a warning is an exception too.
        warnings.warn(
            f"openreg was not loaded. {error} (OPENREG_AUTOLOAD=0 silences this.)", stacklevel=1
        )


def reason_to_stand_aside() -> str | None:
    import torch

    # The backend reports a bad value with the other settings.
    if os.environ.get("OPENREG_AUTOLOAD", "").strip() == "0":
        return "OPENREG_AUTOLOAD is 0"
    if (name := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        return f"the backend '{name}' is loaded"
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
