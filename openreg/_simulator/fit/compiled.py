"""Compiled code runs as on the card, less its large kernels. This notices when it cannot."""

import functools
import os
import warnings
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

import torch
from torch._compile import _disable_dynamo

from openreg._C import simulator
from openreg._simulator.cuda_mode.inductor import writes_triton
from openreg._simulator.cuda_mode.patches import Patches


@functools.cache
def _credit_callers(folder: str) -> None:
    """What the generated code in `folder` allocates belongs to the line that called it."""
    simulator.add_framework(os.path.join(folder, ""))


def untraced(hook: Callable[..., None]) -> Callable[..., None]:
    """For an optimizer's hook, which Dynamo would otherwise trace as part of a compiled step."""
    return _disable_dynamo(functools.partial(hook))  # It sets an attribute.


def _skip_our_frames(patches: Patches, module: ModuleType) -> None:
    """Dynamo would compile the dry run's own functions when they run after a graph break."""
    is_skipped, folder = module.check, os.path.join(os.path.dirname(__file__), "")

    @functools.wraps(is_skipped)
    def is_ours_or_skipped(target: object, *args: Any, **kwargs: Any) -> Any:
        is_ours = isinstance(target, CodeType) and target.co_filename.startswith(folder)
        return is_ours or is_skipped(target, *args, **kwargs)

    patches.set(module, "check", is_ours_or_skipped)


def install(patches: Patches, fail: Callable[[str], None]) -> None:
    """`fail(cause)` says that the run's memory is not what the card's would be."""

    def watch_language(patches: Patches, module: ModuleType) -> None:
        """A graph passes here even if it comes from a cache."""
        finish = module.CompiledFxGraph.post_compile

        @functools.wraps(finish)
        def finish_or_fail(graph: Any, *args: Any, **kwargs: Any) -> None:
            _credit_callers(torch._inductor.runtime.cache_dir_utils.cache_dir())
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

    # The hooks are the dry run's, and expect that.
    warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global")
    patches.when_imported("torch._dynamo.trace_rules", _skip_our_frames)
    patches.when_imported("torch._inductor.output_code", watch_language)
    patches.when_imported("torch._inductor.compile_fx", watch_errors)
