"""What the generated wrappers call."""

import contextlib
from typing import Any

from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index
from torch._inductor.codecache import CodeCacheFuture, LambdaFuture

from openreg._C.inductor import Kernel


def load(compiler: Any, name: str, types: list[str], source: str) -> Kernel | CodeCacheFuture:
    """Builds a kernel with Inductor's compiler, cache and workers, which the wrapper waits for."""
    written = [position for position, each in enumerate(types) if not each.startswith("const ")]

    def bind(function: Any) -> Kernel:
        return Kernel(name, function.__self__.__file__, written)

    built = compiler.cpp_pybinding(types, source)
    if isinstance(built, CodeCacheFuture):
        return LambdaFuture(lambda: bind(built.result()))
    return bind(built)


def stream(user_object: int | None) -> Any:
    """A context for one of the streams that Dynamo saw. `None` is the caller's."""
    if user_object is None:
        return contextlib.nullcontext()
    return get_external_object_by_index(user_object)
