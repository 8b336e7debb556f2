"""Triton's compiler for the device: NVIDIA's, with a lowering of its first IR for the machine.

For a card the real compiler goes on to the binary, so that a kernel has the errors, the resources
and the `asm` that it has on a GPU. The binary never runs.
"""

import base64
import dataclasses
import functools
import hashlib
import os
import pickle
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import CUDABackend

from openreg._C.machine import Op
from openreg._simulator import cards
from openreg._simulator.machine.program import Program
from openreg._simulator.triton import lowering, ttir
from openreg._simulator.triton.lowering.context import Numerics

LIBRARY = os.path.join(os.path.dirname(triton.__file__), "")

# What a kernel reports without a card. Launch code divides by it.
_NOMINAL_SHARED_MEMORY = 1024


def program_of(metadata: Any) -> Program:
    """Raises `NotImplementedError` for a kernel that compiles for a GPU and cannot run here."""
    if not hasattr(metadata, "openreg_program"):
        raise NotImplementedError(
            "openreg runs kernels from Triton's own IR. Gluon and later IRs need a real GPU."
        )
    program: Program | NotImplementedError = pickle.loads(
        base64.b64decode(metadata.openreg_program)
    )
    if isinstance(program, NotImplementedError):
        raise program
    return program


class Target(GPUTarget):
    """Kernels take it for CUDA's. One that a program makes for itself still gives real GPU code."""


@functools.cache
def _source_hash() -> str:
    simulator = Path(__file__).parent.parent
    folders = (simulator / name for name in ("machine", "ptx", "triton"))
    sources = b"".join(path.read_bytes() for each in folders for path in sorted(each.rglob("*.py")))
    return hashlib.sha256(sources + repr(list(Op)).encode()).hexdigest()


class Compiler(CUDABackend):
    def __new__(cls, target: GPUTarget) -> Any:
        is_ours = isinstance(target, Target) or target.backend == "openreg"
        return super().__new__(cls) if is_ours else CUDABackend(target)

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self._card = cards.device_profile().card
        if self._card is None:
            self.binary_ext = "openreg"

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in ("cuda", "openreg")

    def hash(self) -> str:
        level = "card" if self._card else "device"
        return f"openreg-{_source_hash()}-{self.target.arch}-{level}-{self.binary_ext}"

    def parse_options(self, given: dict[str, Any]) -> Any:
        options = super().parse_options(given)
        if self._card:
            return options
        dtypes = tuple(sorted({*options.supported_fp8_dtypes, "fp8e4nv"}))
        return dataclasses.replace(options, supported_fp8_dtypes=dtypes)

    def add_stages(self, stages: dict[str, Any], options: Any, language: Language) -> None:
        if language != Language.TRITON and self._card is None:
            raise NotImplementedError("openreg cannot run Gluon kernels, which need a real GPU.")
        super().add_stages(stages, options, language)
        if self._card is None:
            for name in [each for each in stages if each != "ttir"]:
                del stages[name]
            stages[self.binary_ext] = functools.partial(self._make_only_program, options)
            return
        make_ttgir, make_cubin = stages["ttgir"], stages["cubin"]

        def lower_first(module: Any, metadata: dict[str, Any]) -> Any:
            self._lower(options, module, metadata)
            return make_ttgir(module, metadata)

        def claim(ptx: str, metadata: dict[str, Any]) -> Any:
            metadata["target"] = self._own_target()
            return make_cubin(ptx, metadata)

        stages["cubin"] = claim
        if language == Language.TRITON:
            stages["ttgir"] = lower_first

    def _own_target(self) -> GPUTarget:
        """A kernel that is read back from Triton's cache finds its compiler by this."""
        return GPUTarget("openreg", self.target.arch, 32)

    def _make_only_program(self, options: Any, module: Any, metadata: dict[str, Any]) -> bytes:
        name = module.get_entry_func_name()
        metadata.update(name=name, target=self._own_target(), shared=_NOMINAL_SHARED_MEMORY)
        self._lower(options, module, metadata)
        return b""

    def _lower(self, options: Any, module: Any, metadata: dict[str, Any]) -> None:
        numerics = Numerics()
        if card := self._card:
            numerics = Numerics(card.has("tf32"), options.enable_fp_fusion, not card.has("float8"))
        program: Program | NotImplementedError
        try:
            functions = ttir.read(module, LIBRARY)
            program = lowering.lower(functions, module.get_entry_func_name(), numerics)
        except NotImplementedError as error:  # The real compiler's own errors come first.
            program = error
        metadata["openreg_program"] = base64.b64encode(pickle.dumps(program)).decode()
