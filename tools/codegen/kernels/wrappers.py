"""Writes the functions that the dispatcher calls, and their registrations.

Each wrapper sends unlisted dtypes to the fallback, checks the devices, makes the call's device
current, and calls the kernel, after which it waits if the table of rules says so.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchgen.api import structured
from torchgen.api.translate import translate
from torchgen.api.types import Binding, DispatcherSignature, Expr
from torchgen.context import native_function_manager
from torchgen.model import BaseTy, BaseType, NativeFunction, NativeFunctionsGroup, SchemaKind

from codegen import rules
from codegen.kernels import declarations
from codegen.kernels.native_ops import NativeOp

_TENSOR = BaseType(BaseTy.Tensor)
_DTYPE = BaseType(BaseTy.ScalarType)
_VARIANTS = {
    SchemaKind.functional: "Functional",
    SchemaKind.inplace: "InPlace",
    SchemaKind.out: "Out",
}


def source(ops: Sequence[NativeOp]) -> str:
    variants = [(op, f) for op in ops for f in op.variants]
    registrations = [f'  m.impl("{f.func.name}", TORCH_FN({_name(f)}));' for _, f in variants]
    return "\n".join(
        [
            "#include <torch/library.h>\n",  # First: the next headers are not self-contained.
            *sorted({f"#include <ATen/ops/{f.root_name}_ops.h>" for _, f in variants}),
            '#include "aten/rules/DeviceCheck.h"',
            '#include "aten/wrappers/DtypeFilter.h"',
            '#include "aten/fallback/Fallback.h"',
            '#include "runtime/Profile.h"',
            '#include "aten/wrappers/Structured.h"',
            '#include "aten/wrappers/Syncing.h"',
            '#include "native/Operators.h"',
            '#include "runtime/Device.h"\n',
            "namespace openreg {",
            "namespace {\n",
            *(_wrapper(op, f) for op, f in variants),
            "} // namespace\n",
            "TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {",
            *(registrations or ["  (void)m;"]),
            "}\n",
            "} // namespace openreg\n",
        ]
    )


def _name(f: NativeFunction) -> str:
    return f"wrap_{f.func.name.unambiguous_name()}"


def _wrapper(op: NativeOp, f: NativeFunction) -> str:
    with native_function_manager(f):
        signature = DispatcherSignature.from_schema(f.func)
        arguments = signature.arguments()
        call = list(
            _call_structured(declarations.class_name(op), op.group, f, arguments)
            if op.group
            else _call_unstructured(f, arguments)
        )
        if op.has_shortcut and f.func.kind() is SchemaKind.functional:
            call[:0] = _try_shortcut(f, arguments)
        body = [*_filter_dtypes(op, f), *_check_generator_kind(f), *_select_device(f)]
        body += _keep_sync_rule(f, signature, call)
        return "\n".join([f"{signature.defn(_name(f))} {{", *(f"  {s}" for s in body), "}\n"])


def _filter_dtypes(op: NativeOp, f: NativeFunction) -> Iterator[str]:
    if op.dtypes is None:
        return
    typed = [
        a.name
        for a in f.func.schema_order_arguments()
        if a.type.is_tensor_like() or _DTYPE in (a.type, getattr(a.type, "elem", None))
    ]
    refusals = [f"!filter.acceptsAll({', '.join(typed)})"]
    inputs = [a.name for a in f.func.arguments.flat_non_out if a.type == _TENSOR]
    if op.function.structured_inherits == "TensorIteratorBase" and len(inputs) > 1:
        refusals.append(f"!filter.acceptsPromotionOf({', '.join(inputs)})")
    enumerators = ", ".join(f"at::ScalarType::{dtype}" for dtype in op.dtypes)
    yield f"constexpr DtypeFilter filter{{{enumerators}}};"
    yield from _fall_back_if(" || ".join(refusals), f)


def _check_generator_kind(f: NativeFunction) -> Iterator[str]:
    """A native kernel draws the CPU's numbers."""
    if f.func.arguments.has_generator_arg():
        yield from _fall_back_if("profile().generator != GeneratorKind::Cpu", f)


def _fall_back_if(condition: str, f: NativeFunction) -> Iterator[str]:
    arguments = ", ".join(a.name for a in f.func.schema_order_arguments())
    yield f"if ({condition}) {{"
    yield f"  return callFallback<at::_ops::{f.func.name.unambiguous_name()}>({arguments});"
    yield "}"


def _select_device(f: NativeFunction) -> Iterator[str]:
    yield f'DeviceCheck devices("aten::{f.func.name}");'
    for a in f.func.schema_order_arguments():
        if a.type.is_tensor_like():
            method = "addAll" if a.type.is_list_like() else "add"
            rule = rules.rule_for(f, a.name)
            yield f'devices.{method}({a.name}, "{a.name}", DeviceRule::{rule});'
    if f.func.arguments.tensor_options:  # A factory runs where its result is asked for.
        yield "const bool isAsked = device && device->is_privateuseone();"
        yield "const DeviceGuard guard(isAsked ? device->index() : devices.device());"
        return
    if any(a.type.is_generator_like() for a in f.func.schema_order_arguments()):
        # A device's generator brings even a call on CPU tensors here. The fallback refuses it.
        yield from _fall_back_if("devices.device() == -1", f)
    yield "const DeviceGuard guard(devices.device());"


def _keep_sync_rule(
    f: NativeFunction, signature: DispatcherSignature, call: list[str]
) -> list[str]:
    """A kernel that sizes its result by the data needs none: it waits when it reads them."""
    if not rules.may_sync(f):
        return call
    stack = f"c10::impl::boxArgs({', '.join(a.name for a in signature.arguments())})"
    return [
        f'return withSyncRule("aten::{f.func.name}", {stack},',
        f"    [&]() -> {signature.returns_type().cpp_type()} {{",
        *(f"  {line}" for line in call),
        "});",
    ]


def _try_shortcut(f: NativeFunction, arguments: Sequence[Binding]) -> Iterator[str]:
    passed = _pass(arguments, declarations.kernel_signature(f).arguments())
    yield f"if (auto result = native::{declarations.shortcut_name(f)}({passed})) {{"
    yield "  return *std::move(result);"
    yield "}"


def _call_unstructured(f: NativeFunction, arguments: Sequence[Binding]) -> Iterator[str]:
    parameters = declarations.kernel_signature(f).arguments()
    yield f"return native::{declarations.function_name(f)}({_pass(arguments, parameters)});"


def _call_structured(
    kernel: str, group: NativeFunctionsGroup, f: NativeFunction, arguments: Sequence[Binding]
) -> Iterator[str]:
    kind = f.func.kind()
    outputs = structured.out_arguments(group)
    given = ["self"] if kind is SchemaKind.inplace else [a.name for a in f.func.arguments.out]
    initializer = f"({', '.join(given)})" if given else ""
    variant = f"Variant::{_VARIANTS[kind]}"
    yield f"Structured<native::{kernel}, {variant}, {len(outputs)}> op{initializer};"

    # For `impl`, what `meta` has made takes the place of the caller's argument of the same name.
    made = [Expr(f"op.maybe_get_output({i})", out.nctype) for i, out in enumerate(outputs)]
    meta_call = f"op.meta({_pass(arguments, structured.meta_arguments(group))});"
    if precomputed := group.out.precomputed:
        yield f"const auto precomputed = {meta_call}"
        for values in (*precomputed.replace.values(), precomputed.add):
            made += [
                Expr(f"precomputed.{a.name}", structured.argument_type(a, binds=a.name))
                for a in values
            ]
    else:
        yield meta_call
    yield f"op.impl({_pass([*arguments, *made], structured.impl_arguments(group))});"

    if given:
        yield "op.copyProxiesBack();"
    results = given or [f"op.release({i})" for i in range(len(outputs))]
    yield f"return {results[0]};" if len(results) == 1 else f"return {{{', '.join(results)}}};"


def _pass(available: Sequence[Binding | Expr], parameters: Sequence[Binding]) -> str:
    """An argument list for `parameters`, converted from the values in scope."""
    return ", ".join(e.expr for e in translate(available, parameters))
