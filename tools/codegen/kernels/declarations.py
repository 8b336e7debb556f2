"""Writes the header that declares what a kernel's author has to define."""

from __future__ import annotations

from collections.abc import Sequence

from torchgen.api import cpp, meta, structured
from torchgen.api.types import DispatcherSignature
from torchgen.context import native_function_manager
from torchgen.model import NativeFunction

from codegen.kernels.native_ops import NativeOp


def class_name(op: NativeOp) -> str:
    """Of a structured operator. torch's `TORCH_IMPL_FUNC` macro expects the prefix."""
    return f"structured_{op.function.func.name.unambiguous_name()}"


def function_name(f: NativeFunction) -> str:
    """Of an unstructured operator: its name in `at::`, which overloads share."""
    return str(cpp.name(f.func))


def shortcut_name(f: NativeFunction) -> str:
    return f"{f.root_name}_shortcut"


def kernel_signature(f: NativeFunction) -> DispatcherSignature:
    """The schema's arguments in order, with plain integers: kernels never see symbolic sizes."""
    return DispatcherSignature.from_schema(f.func, symint=False)


def header(ops: Sequence[NativeOp]) -> str:
    includes = sorted(
        {f"#include <ATen/ops/{op.group.root_name}_meta.h>" for op in ops if op.group}
    )
    return "\n".join(
        [
            "#pragma once\n",
            "#include <ATen/core/Tensor.h>",
            *includes,
            "\n// Hidden, so that a missing kernel fails the link instead of the import.",
            "#pragma GCC visibility push(hidden)",
            "namespace openreg::native {\n",
            *map(_declaration, ops),
            "} // namespace openreg::native",
            "#pragma GCC visibility pop\n",
        ]
    )


def _declaration(op: NativeOp) -> str:
    comment = f"// {op.function.func}\n"
    with native_function_manager(op.function):
        if op.group is None:
            return f"{comment}{kernel_signature(op.function).decl(function_name(op.function))};\n"
        parameters = ", ".join(a.decl() for a in structured.impl_arguments(op.group))
        shortcut = ""
        if op.has_shortcut:
            f = op.group.functional
            signature = kernel_signature(f)
            arguments = ", ".join(a.decl() for a in signature.arguments())
            result = signature.returns_type().cpp_type()
            shortcut = f"std::optional<{result}> {shortcut_name(f)}({arguments});\n"
        return (
            f"{comment}{shortcut}"
            f"struct {class_name(op)} : at::meta::structured_{meta.name(op.group)} {{\n"
            f"  void impl({parameters});\n"
            "};\n"
        )
