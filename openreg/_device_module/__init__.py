"""`torch.openreg`: the names and signatures of `torch.cuda`, for openreg devices."""

import sys as _sys
import typing as _typing

import torch as _torch

from openreg import _C
from openreg._device_module import _devices, _random, _streams, _utils, memory

if _typing.TYPE_CHECKING:
    from openreg._device_module._devices import *  # noqa: F403
    from openreg._device_module._random import *  # noqa: F403
    from openreg._device_module._streams import *  # noqa: F403
    from openreg._device_module.memory import *  # noqa: F403

# Whatever these modules define without an underscore is public. Optional parts add more.
__all__: list[str]
_utils.publish(memory, *_utils.defined_in(memory))
_utils.publish(_sys.modules[__name__], *_utils.defined_in(_devices, _random, _streams, memory))
_utils.publish(_sys.modules[__name__], _torch.OutOfMemoryError, memory)

# torch asks this, by name, before it seeds the devices.
_is_in_bad_fork = _C.in_bad_fork


def _lazy_init() -> None:
    """torch's notice that a device may be used soon, which is too early to start the driver.

    Every optimizer step sends it, even on the CPU. The runtime starts itself on real use.
    """


def __getattr__(name: str) -> tuple[_torch.Generator, ...] | bool:
    # Activation checkpointing saves the random state only if this is true.
    if name == "_initialized":
        return _C.is_initialized()
    # Computed on demand, so that importing leaves OPENREG_DEVICE_COUNT unread.
    if name == "default_generators":
        return _random._default_generators()
    raise AttributeError(f"module 'torch.openreg' has no attribute '{name}'")
