"""Passes a launch's arguments to the machine, as Triton's launcher does to a GPU."""

import math
import operator
from collections.abc import Iterator
from typing import Any

from triton.runtime import _allocation

from openreg._C import machine
from openreg._C.triton import launch
from openreg._simulator.cards import device_profile
from openreg._simulator.cuda_mode.streams import from_handle
from openreg._simulator.machine.occupancy import WARP_SIZE, resident_blocks
from openreg._simulator.triton.compiler import program_of
from openreg._simulator.triton.lowering.descriptors import CAN_ROUND_TO_TF32
from openreg._simulator.triton.resources import Usage

_LARGEST_GRID = (2**31 - 1, 65535, 65535)


def _flatten(kind: Any, value: Any) -> Iterator[Any]:
    """The kernel's parameters that one argument makes. `kind` is from Triton's signature."""
    if isinstance(kind, tuple):
        for pair in zip(kind, value, strict=True):
            yield from _flatten(*pair)
    elif kind.startswith("tensordesc"):
        layout = (*value.shape, *value.strides)
        rounds = [value.round_f32_to_tf32] if CAN_ROUND_TO_TF32 else []
        yield from (value.base, *layout, value.padding == "nan", *rounds, *layout)
    elif kind != "constexpr":
        yield value


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._metadata, self._signature = metadata, source.signature
        self._kinds = list(self._signature.values())
        # Most kernels have neither tuples nor descriptors.
        self._is_flat = all(isinstance(each, str) and "<" not in each for each in self._kinds)
        self._used = [at for at, kind in enumerate(self._kinds) if kind != "constexpr"]
        self._scratch_size = getattr(metadata, "global_scratch_size", 0)
        self._executable: machine.Executable | None = None
        self._resident = 0

    def disassemble(self) -> str:
        return machine.load(program_of(self._metadata)).disassemble()

    def _load(self, given: list[Any]) -> machine.Executable:
        program = program_of(self._metadata)
        owners = [
            {"name": str(name), "position": position}
            for position, (name, kind) in enumerate(self._signature.items())
            for _ in _flatten(kind, given[position])
        ]
        pairs = zip(program.parameters, owners, strict=True)
        parameters = [each._replace(**owner) for each, owner in pairs]  # type: ignore[arg-type]
        return machine.load(program._replace(parameters=parameters))

    def _resident_programs(self, usage: Usage) -> int:
        """Zero, for any count, unless there is a card."""
        if (card := device_profile().card) is None:
            return 0
        threads = self._metadata.num_warps * WARP_SIZE
        blocks = resident_blocks(card, threads, usage.registers, self._metadata.shared)
        return int(blocks // self._metadata.num_ctas)

    def _check_grid(self, grid: tuple[int, int, int]) -> None:
        name, resident = self._metadata.name, self._resident
        if min(grid) < 0 or any(map(operator.gt, grid, _LARGEST_GRID)):
            raise RuntimeError(
                f"Triton Error [CUDA]: invalid argument. The grid of {name} is {grid}, "
                f"and the largest that a GPU takes is {_LARGEST_GRID}."
            )
        if self._metadata.launch_cooperative_grid and 0 < resident < math.prod(grid):
            raise RuntimeError(
                "Triton Error [CUDA]: too many blocks in cooperative launch. "
                f"{name} has {math.prod(grid)} programs, and the card holds {resident} at once."
            )

    def __call__(self, x: int, y: int, z: int, stream: int, usage: Usage, *rest: Any) -> None:
        _, launch_metadata, on_entry, on_exit, *given = rest
        if len(given) != len(self._kinds):
            raise TypeError(
                f"{self._metadata.name} takes {len(self._kinds)} arguments ({len(given)} given)"
            )
        grid = (operator.index(x), operator.index(y), operator.index(z))
        programs = math.prod(grid)
        if self._executable is None:
            self._resident = self._resident_programs(usage)
            self._executable = self._load(given)
        if self._is_flat:
            arguments = [given[at] for at in self._used]
        else:
            arguments = list(_flatten(tuple(self._kinds), given))
        scratch = None
        if self._scratch_size:  # A GPU keeps its descriptors there, so the user must provide it.
            size = programs * self._metadata.num_ctas * self._scratch_size
            scratch = _allocation._allocator.get()(
                size, self._metadata.global_scratch_align, stream
            )
        if programs > 0:
            self._check_grid(grid)
        if on_entry is not None:
            on_entry(launch_metadata)
        if programs > 0:
            launch(self._executable, grid, self._resident, from_handle(stream), arguments)
        if on_exit is not None:
            on_exit(launch_metadata)
        del scratch
