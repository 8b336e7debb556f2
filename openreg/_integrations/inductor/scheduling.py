"""Inductor's C++ kernels for the CPU, defined and called as the device's."""

from typing import Any

import torch
from torch._inductor.codegen.cpp import CppScheduling, KernelGroup
from torch._inductor.virtualized import V

from openreg._integrations.inductor import entry
from openreg._integrations.inductor.failures import carry_out_of_threads
from openreg._integrations.inductor.footprint import describe

_CPU = torch.device("cpu")


class _KernelGroup(KernelGroup):
    """Consecutive loops, which become one kernel."""

    def call_kernel(self, wrapper: Any, kernel_name: str) -> None:
        _, names, types = self.args.cpp_argdefs()
        wrapper.launch(kernel_name, names, types, describe(self.scheduled_nodes, self.args, names))


class Scheduling(CppScheduling):
    def reset_kernel_group(self) -> None:
        self.kernel_group = _KernelGroup()

    def codegen_node(self, node: Any) -> Any:
        # Shared code picks its dtype rules by the current device, and Triton's for a stranger.
        with V.graph.set_current_device(_CPU):
            return super().codegen_node(node)

    def define_kernel(self, src_code: str, nodes: Any, kernel_args: Any = None) -> Any:
        source = carry_out_of_threads(src_code)
        if V.graph.cpp_wrapper:
            return super().define_kernel(source, nodes, kernel_args)
        _, _, types = (kernel_args or self.kernel_group.args).cpp_argdefs()
        source += (
            f'{entry.WORD}\nextern "C" void openreg_entry{entry.definition("kernel", types)}\n'
        )
        wrapper: Any = V.graph.wrapper_code
        with wrapper.defining_device_kernel():
            return super().define_kernel(source, nodes, kernel_args)
