"""A module of PTX, and the launch of its kernels."""

import functools
import math
import struct
from collections.abc import Sequence

import torch

from openreg import _C
from openreg._C import machine
from openreg._simulator.cards import device_profile
from openreg._simulator.machine.occupancy import resident_blocks
from openreg._simulator.ptx.source import Source, initial_bytes, readable_name
from openreg._simulator.ptx.syntax import Body
from openreg._simulator.ptx.threads import WORD, Shape, global_variables, words_in

Dimensions = tuple[int, int, int]

_FEWEST_REGISTERS = 16  # Only NVIDIA's assembler knows, and too many would be a false alarm.


class Module:
    """Making one reads nothing. A kernel is lowered at its first launch."""

    def __init__(self, text: str) -> None:
        self.source = Source(text)
        self._kernels: dict[str, Kernel] = {}
        self._variables: dict[tuple[str, torch.device], torch.Tensor] = {}

    def kernel(self, name: str) -> "Kernel":
        """By its mangled name. Raises `KeyError` if there is none."""
        if name not in self._kernels:
            self._kernels[name] = Kernel(self, name)
        return self._kernels[name]

    def variable(self, name: str, device: int | None = None) -> torch.Tensor:
        """Its bytes. Each device has its own, but all share a managed one with the host."""
        declaration = self.source.variables[name]
        if declaration.is_managed:
            place = torch.device("cpu")
        else:
            place = torch.device("openreg", _C.current_device() if device is None else device)
        if (name, place) not in self._variables:
            initial = initial_bytes(declaration, lambda other: self._address_of(other, device))
            data = torch.frombuffer(initial, dtype=torch.uint8)
            placed = data.pin_memory() if declaration.is_managed else data.to(place)
            self._variables[name, place] = placed
        return self._variables[name, place]

    def _address_of(self, name: str, device: int | None) -> int:
        if self.source.defines(name):
            return self.source.address_of(name)
        return self.variable(name, device).data_ptr()


class Kernel:
    def __init__(self, module: Module, name: str) -> None:
        self._module, self._mangled_name = module, name
        self._signature = module.source.signature(name)
        self._executables: dict[Shape, machine.Executable] = {}
        self.name = readable_name(name)
        self.parameter_sizes = [each.size for each in self._signature.parameters]
        self.max_threads = self._signature.most_threads

    @functools.cached_property
    def _body(self) -> Body:
        # Imported here, as is `lower`, since a Triton kernel's inline PTX needs no graphs.
        from openreg._simulator.ptx.inlining import inline_calls

        return inline_calls(self._module.source, self._mangled_name)

    @functools.cached_property
    def shared_bytes(self) -> int:
        """Its static shared memory."""
        total = 0
        for each in self._body.declarations:
            if each.space == "shared" and each.size:
                total += -total % each.alignment + each.size
        return total

    def _executable(self, shape: Shape) -> machine.Executable:
        if shape not in self._executables:
            from openreg._simulator.ptx.lowering import lower

            program = lower(self.name, self._body, self._signature.parameters, shape)
            self._executables[shape] = machine.load(program)
        return self._executables[shape]

    def launch(
        self,
        grid: Dimensions,
        block: Dimensions,
        dynamic_shared_bytes: int,
        stream: torch.Stream,
        parameters: Sequence[bytes],
    ) -> None:
        """The caller has checked the grid, the block and the shared memory against the card."""
        if list(map(len, parameters)) != self.parameter_sizes:
            raise TypeError(
                f"{self.name} takes parameters of {self.parameter_sizes} bytes, "
                f"and was given {list(map(len, parameters))}."
            )
        data = b"".join(each.ljust(WORD * words_in(len(each)), b"\0") for each in parameters)
        words: list[int] = list(struct.unpack(f"<{len(data) // WORD}q", data))
        tensors = machine.find_tensors(words)
        pointers = tuple(each is not None for each in tensors)
        executable = self._executable(
            Shape((block[0], block[1], block[2]), dynamic_shared_bytes, pointers)
        )
        arguments: list[torch.Tensor | int] = [
            word if tensor is None else tensor for word, tensor in zip(words, tensors, strict=True)
        ]
        for each in global_variables(self._body):
            arguments.append(self._module.variable(each.name, stream.device_index))
        resident = 0
        if card := device_profile().card:
            shared = self.shared_bytes + dynamic_shared_bytes
            resident = resident_blocks(card, math.prod(block), _FEWEST_REGISTERS, shared)
        machine.launch(executable, grid, resident, stream, arguments)
