"""Random numbers for DTensor, which expects a generator that can jump ahead.

Before a draw, DTensor moves each rank's generator to an offset that depends on its shard, and
afterwards to one that is the same on all ranks. The device's generator has the CPU's algorithm and
no offset, so an offset here names a new sequence, derived from the state before the draw. Replicas
still draw equal numbers, shards different ones, and the ranks stay in step.
"""

import functools
import hashlib
from typing import Any

import torch

from openreg._compat.patching import replace

_SEED_BYTES = 8  # A state begins with what `initial_seed()` reports.
_PHILOX_BYTES = 16


class _DerivedState:
    """Stands in for DTensor's `_PhiloxState`. Offsets count from the state that it is given."""

    def __init__(self, state: torch.Tensor) -> None:
        self._origin = self.state = state.cpu()
        self._offset = torch.zeros(1, dtype=torch.int64, device="cpu")

    @property
    def offset(self) -> torch.Tensor:
        return self._offset

    @offset.setter
    def offset(self, offset: torch.Tensor) -> None:
        self._offset = offset
        digest = hashlib.sha256(bytes(self._origin.tolist()) + b"%d" % int(offset)).digest()
        seed = int.from_bytes(digest[:_SEED_BYTES], "little")
        self.state = torch.Generator("cpu").manual_seed(seed).get_state()
        self.state[:_SEED_BYTES] = self._origin[:_SEED_BYTES]


def _read_state(philox: Any) -> Any:
    return lambda state: philox(state) if len(state) == _PHILOX_BYTES else _DerivedState(state)


@functools.cache
def install() -> None:
    replace("torch.distributed.tensor._random:_PhiloxState", _read_state)
