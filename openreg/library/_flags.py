"""What `compute_sensitive` and `subgraph_boundary` mean to torch."""

import operator
from typing import Any

from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload
from torch.utils.checkpoint import CheckpointPolicy

_sensitive: set[str] = set()
_boundaries: set[str] = set()


def set_flags(op: CustomOpDef, *, compute_sensitive: bool, subgraph_boundary: bool) -> None:
    """Also clears the flags of an earlier operator of the same name."""
    for names, flag in ((_sensitive, compute_sensitive), (_boundaries, subgraph_boundary)):
        (names.add if flag else names.discard)(op._opoverload.name())
    if compute_sensitive:
        from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode

        op.register_torch_dispatch(ProxyTorchDispatchMode, _trace_as_saved)


def is_boundary(target: object) -> bool:
    return isinstance(target, OpOverload) and target.name() in _boundaries


def checkpoint_policy(ctx: object, op: object, *args: object, **kwargs: object) -> CheckpointPolicy:
    """For `create_selective_checkpoint_contexts`: saves the outputs of `compute_sensitive`
    operators, and recomputes the rest."""
    is_sensitive = isinstance(op, OpOverload) and op.name() in _sensitive
    return CheckpointPolicy.MUST_SAVE if is_sensitive else CheckpointPolicy.PREFER_RECOMPUTE


class _SavedMeta(dict[str, Any]):
    """A checkpointed region tags each of its nodes after tracing it, which must not undo ours."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, CheckpointPolicy.MUST_SAVE if key == "recompute" else value)


def _trace_as_saved(mode: Any, op: OpOverload, types: Any, args: Any, kwargs: Any) -> object:
    """Tags the call as it enters a graph, which reaches the partitioner of every backend."""
    result = mode.__torch_dispatch__(op, types, args, kwargs)
    for node in reversed(mode.tracer.graph.nodes):
        if node.target is op:
            for each in (node, *(user for user in node.users if user.target is operator.getitem)):
                each.meta = _SavedMeta(each.meta, recompute=CheckpointPolicy.MUST_SAVE)
            break
    return result
