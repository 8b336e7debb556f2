"""Runs compiled code eagerly, except that FlexAttention keeps no scores, as when it is compiled."""

import functools
import sys
from types import ModuleType
from typing import Any

import torch

from openreg._simulator.cuda_mode.patches import Patches

# These compile their own operators only to trace them, and fuse nothing.
_TRACERS = ("torch.nn.attention.", "torch._higher_order_ops.")

has_run = False


def _attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *rest: Any) -> Any:
    """The output, and for each row the logarithm of its sum and its greatest score."""
    rows = query.shape[:-1]
    output = query.new_empty(*rows, value.shape[-1]).copy_(query[..., :1])
    return output, *(query.new_full(rows, 0.5, dtype=torch.float32) for _ in range(2))


def _attend_backward(*arguments: Any) -> Any:
    query, key, value, *_, captured, _ = arguments
    gradients = tuple(
        torch.zeros_like(each) if getattr(each, "requires_grad", False) else None
        for each in captured
    )
    return query.clone(), key.clone(), value.clone(), gradients


def _fuse_attention(patches: Patches, module: ModuleType) -> None:
    def choose(dense: Any, fused: Any) -> Any:
        def kernel(*arguments: Any) -> Any:
            return fused(*arguments) if has_run else dense(*arguments)

        return kernel

    key = torch.DispatchKey.CompositeExplicitAutograd
    for operator, fused in (
        (module.flex_attention, _attend),
        (module.flex_attention_backward, _attend_backward),
    ):
        kernel = choose(operator.py_kernels[key], fused)
        patches.set(operator, "py_kernels", operator.py_kernels | {key: kernel})


def _never_compile(patches: Patches, module: ModuleType) -> None:
    def no_callback(callback: object) -> None:
        """Dynamo asks at each call of a compiled function, and of one that it must leave alone."""
        global has_run  # noqa: PLW0603
        has_run = has_run or callback not in (None, False)

    patches.set(module, "_callback_from_stance", no_callback)


def install(patches: Patches) -> None:
    compile_later = torch.compile

    @functools.wraps(compile_later)
    def compile_unless_tracing(*args: Any, **kwargs: Any) -> Any:
        if args and sys._getframe(1).f_globals.get("__name__", "").startswith(_TRACERS):
            return args[0]
        return compile_later(*args, **kwargs)

    patches.set(torch, "compile", compile_unless_tracing)
    patches.when_imported("torch._dynamo.eval_frame", _never_compile)
    patches.when_imported("torch._higher_order_ops.flex_attention", _fuse_attention)
