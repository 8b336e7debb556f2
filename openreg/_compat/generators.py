"""Pickling and copying of the device's generators.

torch saves a Philox offset for every generator but the CPU's. Ours has none, and to report a
made-up one would let a program that rewinds by offset draw other numbers without noticing.
"""

import copyreg
from typing import Any

import torch

from openreg._compat.patching import extend
from openreg._device_module import _utils


def _reduce(generator: torch.Generator) -> Any:
    if generator.device.type not in _utils.DEVICE_TYPES:
        return generator.__reduce__()
    state = (generator.initial_seed(), None, generator.get_state())  # As for the CPU's.
    return torch.Generator, (generator.device,), state


def register() -> None:
    extend("copyreg:dispatch_table", lambda _: copyreg.pickle(torch.Generator, _reduce))
