"""The Python function that allocates a graph's buffers and launches its kernels."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from torch._inductor.codegen.wrapper import (
    EnterCudaStreamContextLine,
    PythonWrapperCodegen,
    SubgraphPythonWrapperCodegen,
    pexpr,
)
from torch._inductor.virtualized import V

_RUNTIME = "from openreg._integrations.inductor import runtime as openreg_runtime"


@dataclasses.dataclass
class _EnterStream(EnterCudaStreamContextLine):
    """Inductor's own line names a variable that only a GPU's device guard defines."""

    user_object: int | None = None

    def codegen(self, code: Any) -> None:
        code.writeline(f"with openreg_runtime.stream({self.user_object}):")
        code.do_indent()
        code.writeline("pass")  # In case the block stays empty.


class Wrapper(PythonWrapperCodegen):
    _defining_device_kernel = False

    @staticmethod
    def create(
        is_subgraph: bool,
        subgraph_name: Any,
        parent_wrapper: Any,
        partition_signatures: Any = None,
    ) -> PythonWrapperCodegen:
        if is_subgraph:
            return _SubgraphWrapper(subgraph_name, parent_wrapper, partition_signatures)
        return Wrapper()

    def write_header(self) -> None:
        super().write_header()
        self.imports.writeline(_RUNTIME)

    @contextlib.contextmanager
    def defining_device_kernel(self) -> Iterator[None]:
        """A graph's kernels for the CPU are defined here too, and stay as they are."""
        self._defining_device_kernel = True
        try:
            yield
        finally:
            self._defining_device_kernel = False

    def define_kernel(self, kernel_name: str, kernel_body: str, *args: Any, **kwargs: Any) -> None:
        if self._defining_device_kernel:
            arguments = kernel_body.removeprefix("async_compile.cpp_pybinding(")
            kernel_body = f"openreg_runtime.load(async_compile, {kernel_name!r}, {arguments}"
        super().define_kernel(kernel_name, kernel_body, *args, **kwargs)

    def launch(self, kernel: str, names: list[str], types: list[str], footprint: list[Any]) -> None:
        values = [
            f"float({name})" if cpp_type == "const float" else name
            for name, cpp_type in zip(names, types, strict=True)
        ]
        tuples = [
            f"({''.join(f'{item}, ' for item in each)})" for each in (values, map(pexpr, footprint))
        ]
        # The base writes a plain call for the CPU, and refuses a device that it does not know.
        self.generate_kernel_call(kernel, tuples, device=torch.device("cpu"), triton=False)

    def make_allocation(self, name: str, device: Any, *args: Any, **kwargs: Any) -> str:
        """Names the device's index, which Inductor leaves to a device guard."""
        line: str = super().make_allocation(name, device, *args, **kwargs)
        return line.replace("device='openreg'", f"device='{device}'")

    def codegen_cuda_stream_enter(self, stream_idx: int) -> EnterCudaStreamContextLine:
        line = _EnterStream(
            stream_idx, V.graph.scheduler.stream_idx_to_user_obj_idx.get(stream_idx)
        )
        self.writeline(line)
        return line

    def codegen_cuda_stream_exit(self) -> None:
        V.graph.scheduler.flush()  # C++ loops wait to be merged with the next ones.
        super().codegen_cuda_stream_exit()

    def generate(self, is_inference: bool) -> Any:
        if V.graph.scheduler.current_stream_idx is not None:
            V.graph.scheduler.generate_stream_ctx_exit()
        return super().generate(is_inference)


class _SubgraphWrapper(SubgraphPythonWrapperCodegen, Wrapper):
    """For the branches of `torch.cond`, and the like."""
