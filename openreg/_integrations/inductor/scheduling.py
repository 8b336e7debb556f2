"""Inductor's C++ kernels for the CPU, defined and called as the device's."""

from typing import Any

import torch
from torch._inductor.codegen.cpp import CppScheduling, KernelGroup
from torch._inductor.virtualized import V

from openreg._integrations.inductor.failures import carry_out_of_threads
from openreg._integrations.inductor.footprint import describe

_CPU = torch.device("cpu")


def _entry_point(types: list[str]) -> str:
    """C++ that calls the kernel through one signature, whatever its own. See `CompiledKernel`."""

    def unpack(position: int, cpp_type: str) -> str:
        if cpp_type.endswith("*"):
            return f"static_cast<{cpp_type}>(words[{position}].pointer)"
        return f"words[{position}].{'real' if 'float' in cpp_type else 'integer'}"

    arguments = ", ".join(unpack(*each) for each in enumerate(types))
    return (
        "union OpenregWord { void* pointer; int64_t integer; double real; };\n"
        f'extern "C" void openreg_entry(const OpenregWord* words) {{ kernel({arguments}); }}\n'
    )


class _KernelGroup(KernelGroup):
    """Consecutive loops, which become one kernel."""

    def call_kernel(self, wrapper: Any, kernel_name: str) -> None:
        _, names, types = self.args.cpp_argdefs()
        values = [
            f"float({name})" if cpp_type == "const float" else name
            for name, cpp_type in zip(names, types, strict=True)
        ]
        footprint = describe(self.scheduled_nodes, self.args, names)
        # The wrapper writes a plain call for the CPU, and refuses a device that it does not know.
        wrapper.generate_kernel_call(
            kernel_name, [f"({', '.join(values)},)", footprint], device=_CPU, triton=False
        )


class Scheduling(CppScheduling):
    def reset_kernel_group(self) -> None:
        self.kernel_group = _KernelGroup()

    def codegen_node(self, node: Any) -> Any:
        # Shared code picks its dtype rules by the current device, and Triton's for a stranger.
        with V.graph.set_current_device(_CPU):
            return super().codegen_node(node)

    def define_kernel(self, src_code: str, nodes: Any, kernel_args: Any = None) -> Any:
        _, _, types = (kernel_args or self.kernel_group.args).cpp_argdefs()
        wrapper: Any = V.graph.wrapper_code
        with wrapper.defining_device_kernel():
            source = carry_out_of_threads(src_code) + _entry_point(types)
            return super().define_kernel(source, nodes, kernel_args)
