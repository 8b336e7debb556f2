"""Triton's compiler for the device: NVIDIA's as far as the IR, and then a lowering of our own."""

import dataclasses
import functools
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir, nvidia, passes
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import CUDABackend, get_ptx_version_from_options

from openreg._simulator import cards
from openreg._simulator.triton import lowering, ttir

LIBRARY = os.path.join(os.path.dirname(triton.__file__), "")

# What a kernel reports without a card. Launch code divides by it.
_NOMINAL_SHARED_MEMORY = 1024


class Target(GPUTarget):
    """Kernels take it for CUDA's. One that a program makes for itself still gives real GPU code."""


@functools.cache
def _source_hash() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _run_passes(module: Any, *adders: Any) -> None:
    manager = ir.pass_manager(module.context)
    for add in adders:
        add(manager)
    manager.run(module, "openreg")


class Compiler(CUDABackend):
    def __new__(cls, target: GPUTarget) -> Any:
        is_ours = isinstance(target, Target) or target.backend == "openreg"
        return super().__new__(cls) if is_ours else CUDABackend(target)

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self.binary_ext = "openreg"
        self._has_card = cards.device_profile().card is not None

    @staticmethod
    def supports_target(target: GPUTarget) -> bool:
        return target.backend in ("cuda", "openreg")

    def hash(self) -> str:
        return f"openreg-{_source_hash()}-{self.target.arch}-{self._has_card}"

    def parse_options(self, given: dict[str, Any]) -> Any:
        options = super().parse_options(given)
        if self._has_card:
            return options
        dtypes = tuple(sorted({*options.supported_fp8_dtypes, "fp8e4nv"}))
        return dataclasses.replace(options, supported_fp8_dtypes=dtypes)

    def add_stages(self, stages: dict[str, Any], options: Any, language: Language) -> None:
        if language != Language.TRITON:
            raise NotImplementedError("openreg cannot run Gluon kernels, which need a real GPU.")
        stages["ttir"] = lambda module, metadata: self.make_ttir(
            module, metadata, options, self.target.arch
        )
        stages[self.binary_ext] = functools.partial(self._make_program, options)

    def _make_program(self, options: Any, module: Any, metadata: dict[str, Any]) -> bytes:
        name = module.get_entry_func_name()
        # A kernel that is read back from Triton's cache finds its compiler by this target.
        metadata.update(name=name, target=GPUTarget("openreg", self.target.arch, 32))
        metadata.update(
            self._measure(options, module) if self._has_card else {"shared": _NOMINAL_SHARED_MEMORY}
        )
        _run_passes(
            module,
            passes.ttir.add_rewrite_tensor_descriptor_to_pointer,
            passes.common.add_canonicalizer,
            passes.common.add_cse,
        )
        has_tf32 = self._has_card and cards.card().has("tf32")
        return json.dumps(lowering.lower(ttir.read(module, LIBRARY), name, has_tf32)).encode()

    def _measure(self, options: Any, original: Any) -> dict[str, int | None]:
        """Compiles a copy for the card, as far as the allocation of its memory."""
        with tempfile.NamedTemporaryFile("w", suffix=".ttir") as file:
            file.write(original.str())
            file.flush()
            module = ir.parse_mlir_module(file.name, original.context)
        module.context = original.context
        capability = self.target.arch
        version = get_ptx_version_from_options(options, capability)
        _run_passes(
            self.make_ttgir(module, {}, options, capability),
            passes.ttgpuir.add_combine_tensor_select_and_if,
            _allocate_warp_groups,
            passes.convert.add_scf_to_cf,
            passes.gluon.add_inliner,
            lambda manager: nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(
                manager, capability, version
            ),
            nvidia.passes.ttnvgpuir.add_allocate_tensor_memory,
        )
        return {
            "shared": module.get_int_attr("ttg.shared"),
            "tmem_size": module.get_int_attr("ttg.tensor_memory_size"),
        }


def _allocate_warp_groups(manager: Any) -> None:
    add = passes.ttgpuir.add_allocate_warp_groups
    add(manager, *[False] * ("bool" in add.__doc__))  # Later releases ask about a sanitizer.
