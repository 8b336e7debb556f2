"""Passes a launch's arguments to the machine, as Triton's launcher does to a GPU."""

import ctypes
import operator
from collections.abc import Iterator
from typing import Any

import torch

from openreg._C import triton as machine
from openreg._simulator.cuda_mode.streams import from_handle
from openreg._simulator.triton.code import is_pointer, lane_of, to_word
from openreg._simulator.triton.lowering.arithmetic import ADDRESS_MASK

_LARGEST_GRID = (2**31 - 1, 65535, 65535)


def _flatten(kind: Any, value: Any) -> Iterator[Any]:
    """The kernel's parameters that one argument makes. `kind` is from Triton's signature."""
    if isinstance(kind, tuple):
        for pair in zip(kind, value, strict=True):
            yield from _flatten(*pair)
    elif kind.startswith("tensordesc"):
        layout = (*value.shape, *value.strides)
        rounds = [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
        yield from (value.base, *layout, value.padding == "nan", *rounds, *layout)
    elif kind != "constexpr":
        yield value


def _to_pointer(value: Any) -> torch.Tensor | int:
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(base := getattr(value, "base", None), torch.Tensor):  # From `triton.reinterpret`.
        return base
    return ADDRESS_MASK & (value.data_ptr() if hasattr(value, "data_ptr") else value or 0)


def _to_argument(dtype: str, value: Any) -> torch.Tensor | int:
    if is_pointer(dtype):
        return _to_pointer(value)
    if dtype[0] == "i":  # The machine extends every integer's sign.
        spare = 64 - int(dtype[1:])
        return to_word(operator.index(value) << spare) >> spare
    if lane_of(dtype) == "f32":
        return int.from_bytes(ctypes.c_float(value), "little")
    return int.from_bytes(ctypes.c_double(value), "little", signed=True)


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._name, self._signature = metadata.name, source.signature
        self._program: machine.Program | None = None

    def __call__(
        self, x: int, y: int, z: int, stream: int, function: dict[str, Any], *rest: Any
    ) -> None:
        _, launch_metadata, on_entry, on_exit, *given = rest
        if len(given) != len(self._signature):
            raise TypeError(
                f"{self._name} takes {len(self._signature)} arguments ({len(given)} given)"
            )
        grid = (operator.index(x), operator.index(y), operator.index(z))
        found = [
            (str(name), position, each)
            for position, ((name, kind), value) in enumerate(
                zip(self._signature.items(), given, strict=True)
            )
            for each in _flatten(kind, value)
        ]
        pairs = list(zip(found, function["parameters"], strict=True))
        if self._program is None:
            parameters = [(name, position, *uses) for (name, position, _), (_, *uses) in pairs]
            self._program = machine.make_program(
                self._name, parameters, function["instructions"], function["register_bytes"]
            )
        arguments = [_to_argument(dtype, value) for (*_, value), (dtype, *_) in pairs]
        is_empty = grid[0] * grid[1] * grid[2] <= 0
        if not is_empty and not all(
            0 < size <= most for size, most in zip(grid, _LARGEST_GRID, strict=True)
        ):
            raise RuntimeError(
                f"Triton Error [CUDA]: invalid argument. The grid of {self._name} is {grid}, "
                f"and the largest that a GPU takes is {_LARGEST_GRID}."
            )
        if on_entry is not None:
            on_entry(launch_metadata)
        if not is_empty:
            machine.launch(self._program, grid, from_handle(stream), arguments)
        if on_exit is not None:
            on_exit(launch_metadata)
