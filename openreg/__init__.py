"""A PyTorch accelerator that needs no hardware.

Importing this package registers the `openreg` device and `torch.openreg`, or raises an
`ImportError` that says why it cannot. What only a simulator offers lives here.
"""

import importlib
from typing import TYPE_CHECKING

from openreg_tools import dormant

from openreg import _backend

__version__ = "0.1.0"
__all__ = ["fallback_counts", "sync_count"]  # Each optional part adds its own names.

with dormant.ending():
    _backend.load(("_integrations", "_simulator"))

from openreg import _C
from openreg._build import PARTS as _PARTS

if "cuda_mode" in _PARTS:  # Last, since the mode is made of what the other parts have added.
    importlib.import_module("openreg._simulator.cuda_mode").enter_if_inherited()
if "fit" in _PARTS:
    importlib.import_module("openreg._simulator.fit").start_if_requested()

_PART_OF = {
    "HazardError": "sanitizer",
    "Level": "cards",
    "as_cuda": "cuda_mode",
    "device_profile": "cards",
    "inject_oom": "sanitizer",
    "known_cards": "cards",
    "library": "library",
    "no_leaks": "sanitizer",
    "sanitize": "sanitizer",
}

if TYPE_CHECKING:
    from openreg import library as library
    from openreg._C.cards import Level
    from openreg._simulator.cards import device_profile, known_cards
    from openreg._simulator.cuda_mode import as_cuda
    from openreg._simulator.sanitizer.memory import inject_oom, no_leaks
    from openreg._simulator.sanitizer.sanitizer import HazardError, sanitize

    __all__ += ["HazardError", "as_cuda", "inject_oom", "no_leaks", "sanitize"]
    __all__ += ["Level", "device_profile", "known_cards"]


def __getattr__(name: str) -> object:
    if (part := _PART_OF.get(name)) and part not in _PARTS:
        raise AttributeError(f"openreg.{name} needs the part '{part}', which this build left out")
    if name == "library":  # On demand, to keep loading quick.
        return importlib.import_module("openreg.library")
    raise AttributeError(f"module 'openreg' has no attribute '{name}'")


def fallback_counts() -> dict[str, int]:
    """How often each operator has run its CPU kernel in this process, most frequent first."""
    counts = [(op, calls) for op, (calls, _, _) in _C.fallback_costs().items()]
    return dict(sorted(counts, key=lambda item: (-item[1], item[0])))


def sync_count() -> int:
    """How often the host has waited for a device in this process, as it would have on CUDA."""
    return _C.sync_count()
