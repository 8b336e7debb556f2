"""The wrapper in C++, for `cpp_wrapper` and AOTInductor. It calls `openreg_inductor.h`."""

from pathlib import Path
from typing import Any

import torch
from torch._inductor.codegen.cpp_utils import cexpr
from torch._inductor.codegen.cpp_wrapper_cpu import CppWrapperCpu
from torch._inductor.codegen.cpu_device_op_overrides import CpuDeviceOpOverrides

from openreg._integrations.inductor import entry

_PACKAGE = Path(__file__).parents[2]
HEADER = _PACKAGE / "include" / "openreg_inductor.h"


class Overrides(CpuDeviceOpOverrides):
    """A wrapper needs no device guard or stream handle: a launch finds both from its tensors."""

    def aten_device_type(self) -> str:
        return "at::kPrivateUse1"

    def get_aten_c_shim_ops(self) -> dict[str, Any]:
        """None: an operator that Inductor does not lower is called through the dispatcher."""
        return {}


def build_options(aot_mode: bool, compile_only: bool) -> tuple[list[str], ...]:
    """Macros, include folders, two lists of flags, library folders, libraries, and other flags."""
    folders = [str(_PACKAGE / "lib"), str(Path(torch.__file__).parent / "lib")]
    return ["USE_PRIVATEUSE1"], [str(HEADER.parent)], [], [], folders, ["openreg_backend"], []


def _kind_of(cpp_type: str) -> str:
    if cpp_type.endswith("*"):
        return "r" if cpp_type.startswith("const ") else "w"
    return "f" if entry.field_of(cpp_type) == "real" else "i"


def _word_for(name: str, cpp_type: str) -> str:
    field = entry.field_of(cpp_type)
    held_as = {"pointer": "AtenTensorHandle", "real": "double", "integer": "int64_t"}[field]
    return f"{{.{field} = static_cast<{held_as}>({name})}}"


class CppWrapper(CppWrapperCpu):
    def __init__(self) -> None:
        self.device = "openreg"
        super().__init__()

    @staticmethod
    def create(*args: Any, **kwargs: Any) -> "CppWrapper":
        if torch.__version__ < "2.16.0a0":
            raise NotImplementedError("cpp_wrapper and AOTInductor need torch 2.16 on openreg.")
        return CppWrapper()

    def write_header(self) -> None:
        super().write_header()
        self.header.splice(f"#include <{HEADER.name}>")

    def generate_c_shim_extern_kernel_call(
        self, kernel: str, args: list[str], device: str, **options: Any
    ) -> None:
        name = self.get_c_shim_func_name(kernel, device)
        if name.startswith("aoti_torch_openreg_") and f"{name}(" not in HEADER.read_text():
            raise NotImplementedError(f"openreg's C++ wrapper cannot call {kernel}.")
        super().generate_c_shim_extern_kernel_call(kernel, args, device, **options)

    def launch(self, kernel: str, names: list[str], types: list[str], footprint: list[Any]) -> None:
        array = self._generate_temporary_array_pointer
        words = [f"openregWord{_word_for(*each)}" for each in zip(names, types, strict=True)]
        numbers = [f"int64_t({cexpr(each)})" for each in footprint]
        self.writeline(
            f'AOTI_TORCH_ERROR_CODE_CHECK(openregLaunchCompiled("{kernel}", '
            f'[]{entry.definition(kernel, types)}, "{"".join(map(_kind_of, types))}", '
            f"{array('openregWord', words)}, {array('int64_t', numbers)}, {len(numbers)}));"
        )
