"""Skips the arithmetic of an optimizer whose weights are offloaded to the host, as by FSDP.

Its state and its updates would take several times the model's size there, and decide nothing about
the card. See Note [Weights on the host].
"""

import contextlib
import functools
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.nn.utils import clip_grad
from torch.optim import optimizer as optimizers
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass_type
from torch.utils._pytree import tree_leaves, tree_map_only

from openreg._C import fit
from openreg._simulator.cuda_mode.patches import Patches
from openreg._simulator.fit.compiled import untraced

# An optimizer with fewer bytes of weights on the host may be a real part of the script's logic.
_LARGE_MODEL = 64 << 20
_LARGE_TENSOR = 256 << 10
_FLOAT_GUESS = 0.5
_OTHER_OPERATORS = {
    "cat",
    "constant_pad_nd",
    "linalg_vector_norm",
    "new_zeros",
    "zero_",
    "zeros_like",
}
# Where FSDP makes the buffers of its shards: a module, a class and its methods.
_SHARDING = (
    ("_flat_param", "FlatParamHandle", ("flatten_tensors", "shard", "init_flat_param_attributes")),
    ("_fully_shard._fsdp_param", "FSDPParam", ("_init_sharded_param", "reset_sharded_param")),
)
_NOTE = "The optimizer's weights are on the host. Its steps were skipped there, and took no memory."


def _is_large(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.nbytes > _LARGE_TENSOR


def _is_plain_on_host(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.layout == torch.strided and not isinstance(tensor, FakeTensor)


def _is_arithmetic(operator: Any) -> bool:
    """Whether zeros will do for its result: it is an update, a norm or a new buffer."""
    name = operator._schema.name.removeprefix("aten::")
    is_listed = name in _OTHER_OPERATORS or name.startswith(("_foreach_", "_fused_"))
    return is_listed or torch.Tag.pointwise in operator.tags


def _blank_like(meta: torch.Tensor) -> torch.Tensor:
    result = torch.empty_like(meta, device="cpu")
    if result.is_floating_point() and result.dim() == 0:  # A norm, which is divided by.
        return result.fill_(_FLOAT_GUESS)
    fit.make_blank(result.untyped_storage())
    return result


class _SkipOnHost(TorchDispatchMode):
    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if any(map(is_traceable_wrapper_subclass_type, types)):
            return NotImplemented  # A DTensor comes back with its local part.
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        is_plain = all(map(_is_plain_on_host, tensors))
        goes_elsewhere = "out" in kwargs or kwargs.get("device") not in (None, torch.device("cpu"))
        is_heavy = is_plain and _is_arithmetic(operator) and any(map(_is_large, tensors))
        if goes_elsewhere or not is_heavy:
            return operator(*args, **kwargs)
        if operator._schema.is_mutable:
            return args[0] if operator._schema.returns else None
        to_meta = functools.partial(torch.empty_like, device="meta")
        meta_args, meta_kwargs = tree_map_only(torch.Tensor, to_meta, (args, kwargs))
        meta_kwargs.pop("device", None)
        return tree_map_only(torch.Tensor, _blank_like, operator(*meta_args, **meta_kwargs))


def _is_offloaded(optimizer: torch.optim.Optimizer) -> bool:
    groups = getattr(optimizer, "param_groups", ())
    weights = (getattr(each, "_local_tensor", each) for group in groups for each in group["params"])
    on_host = (each for each in weights if _is_plain_on_host(each))
    return fit.sum_of_peaks() > 0 and sum(each.nbytes for each in on_host) > _LARGE_MODEL


def _on_host_without_memory(function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _SkipOnHost():
            return function(*args, **kwargs)

    return call


def _change_sharding(
    kind: str, methods: Iterable[str], patches: Patches, module: ModuleType
) -> None:
    owner = getattr(module, kind)
    for name in methods:
        patches.set(owner, name, _on_host_without_memory(getattr(owner, name)))


def install(
    patches: Patches,
    live_optimizers: Callable[[], Iterable[torch.optim.Optimizer]],
    note: Callable[[str], None],
) -> None:
    steps: dict[int, contextlib.ExitStack] = {}

    def begin_step(optimizer: torch.optim.Optimizer, *arguments: object) -> None:
        if id(optimizer) not in steps and _is_offloaded(optimizer):
            note(_NOTE)
            steps[id(optimizer)] = contextlib.ExitStack()
            steps[id(optimizer)].enter_context(_SkipOnHost())

    def end_step(optimizer: torch.optim.Optimizer, *arguments: object) -> None:
        if id(optimizer) in steps:
            steps.pop(id(optimizer)).close()

    def skipping(clip: Any) -> Any:
        @functools.wraps(clip)
        def clip_or_skip(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or not any(map(_is_offloaded, live_optimizers())):
                return clip(*args, **kwargs)
            return _on_host_without_memory(clip)(*args, **kwargs)

        return clip_or_skip

    def change_fsdp(patches: Patches, module: ModuleType) -> None:
        kind = module.FullyShardedDataParallel
        patches.set(kind, "clip_grad_norm_", skipping(kind.clip_grad_norm_))

    optimizers.register_optimizer_step_pre_hook(untraced(begin_step))
    optimizers.register_optimizer_step_post_hook(untraced(end_step))
    for name in ("_get_total_norm", "_clip_grads_with_norm_"):
        patches.set(clip_grad, name, skipping(getattr(clip_grad, name)))
    patches.when_imported("torch.distributed.fsdp.fully_sharded_data_parallel", change_fsdp)
    for name, kind, methods in _SHARDING:
        change = functools.partial(_change_sharding, kind, methods)
        patches.when_imported(f"torch.distributed.fsdp.{name}", change)
