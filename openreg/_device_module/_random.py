"""The default generators, one for each device.

`torch.manual_seed` seeds them in every program, so seeding does not count as using a device.
"""

from collections.abc import Iterable

import torch
from torch.types import Device

from openreg import _C
from openreg._device_module._utils import resolve

_CURRENT = -1


def _default_generators() -> tuple[torch.Generator, ...]:
    """Empty under a bad `OPENREG_DEVICE_COUNT`, which the first use of a device reports."""
    try:
        count = _C.device_count()
    except RuntimeError:
        return ()
    return tuple(_C.default_generator(index) for index in range(count))


def manual_seed(seed: int) -> None:
    """Seeds the current device."""
    _C.default_generator(_CURRENT).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seeds every device."""
    for generator in _default_generators():
        generator.manual_seed(int(seed))


def seed() -> None:
    """Seeds the current device unpredictably."""
    _C.default_generator(_CURRENT).seed()


def seed_all() -> None:
    """Gives every device the same unpredictable seed."""
    manual_seed_all(_C.default_generator(_CURRENT).seed())


def initial_seed() -> int:
    """The current device's seed."""
    return _C.default_generator(_CURRENT).initial_seed()


def get_rng_state(device: Device = "openreg") -> torch.Tensor:
    """A device's generator state, as a CPU tensor of bytes."""
    return _C.default_generator(resolve(device)).get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = "openreg") -> None:
    """Restores a state from `get_rng_state`."""
    _C.default_generator(resolve(device)).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    """The generator state of every device."""
    return [get_rng_state(index) for index in range(_C.device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restores the states from `get_rng_state_all`."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
