"""Compiled code runs as on the card, less its large kernels. This notices when it cannot."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from openreg._simulator.cuda_mode.inductor import writes_triton
from openreg._simulator.cuda_mode.patches import Patches


def install(patches: Patches, fail: Callable[[str], None]) -> None:
    """`fail(cause)` says that the run's memory is not what the card's would be."""

    def watch_language(patches: Patches, module: ModuleType) -> None:
        """A graph passes here even if it comes from a cache."""
        finish = module.CompiledFxGraph.post_compile

        @functools.wraps(finish)
        def finish_or_fail(graph: Any, *args: Any, **kwargs: Any) -> None:
            if {"cuda", "openreg"} & set(graph.device_types):
                if not writes_triton():
                    fail("compiled code, whose memory is known only with Triton's kernels")
                elif graph.fx_kwargs.get("cpp_wrapper"):
                    fail("compiled code with cpp_wrapper, whose kernels are not the card's")
            finish(graph, *args, **kwargs)

        patches.set(module.CompiledFxGraph, "post_compile", finish_or_fail)

    def watch_errors(patches: Patches, module: ModuleType) -> None:
        """The script may go on eagerly, as with `suppress_errors`, where the card would not."""
        compile_graph = module._compile_fx_inner

        @functools.wraps(compile_graph)
        def compile_or_fail(*args: Any, **kwargs: Any) -> Any:
            try:
                return compile_graph(*args, **kwargs)
            except module.InductorError:
                fail("code that could not be compiled")
                raise

        patches.set(module, "_compile_fx_inner", compile_or_fail)

    patches.when_imported("torch._inductor.output_code", watch_language)
    patches.when_imported("torch._inductor.compile_fx", watch_errors)
