"""A PyTorch accelerator that needs no hardware.

Importing this package registers the `openreg` device and `torch.openreg`, or raises an
`ImportError` that says why it cannot. What only a simulator offers lives here.
"""

import importlib
from types import ModuleType

from openreg_tools import dormant

from openreg import _backend

__version__ = "0.1.0"
__all__ = [
    "HazardError",
    "as_cuda",
    "fallback_counts",
    "inject_oom",
    "no_leaks",
    "sanitize",
    "sync_count",
]

with dormant.ending():
    _backend.load()

from openreg import _C
from openreg._simulator import cuda_mode as _cuda_mode
from openreg._simulator.cuda_mode import as_cuda
from openreg._simulator.sanitizer.memory import inject_oom, no_leaks
from openreg._simulator.sanitizer.sanitizer import HazardError, sanitize

_cuda_mode.enter_if_inherited()


def __getattr__(name: str) -> ModuleType:
    if name == "library":  # On demand, to keep loading quick.
        return importlib.import_module("openreg.library")
    raise AttributeError(f"module 'openreg' has no attribute '{name}'")


def fallback_counts() -> dict[str, int]:
    """How often each operator has run its CPU kernel in this process, most frequent first."""
    return dict(sorted(_C.fallback_counts(), key=lambda item: (-item[1], item[0])))


def sync_count() -> int:
    """How often the host has waited for a device in this process, as it would have on CUDA."""
    return _C.sync_count()
