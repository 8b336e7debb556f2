"""Moves a CPU scalar to the device where it is an operator's first tensor, as in `scale * x`.

Unless it knows the device for a GPU, Inductor computes a result where its first input is. The CPU's
kernel would then follow a device pointer.
"""

import torch
from torch import fx
from torch.utils._pytree import tree_leaves


def _tensor_of(node: object) -> torch.Tensor | None:
    values = tree_leaves(node.meta.get("val")) if isinstance(node, fx.Node) else []
    return next((each for each in values if isinstance(each, torch.Tensor)), None)


def move_leading(gm: fx.GraphModule) -> None:
    put = torch.ops.prims.device_put.default
    for node in list(gm.graph.nodes):
        result = _tensor_of(node)
        is_operator = isinstance(node.target, torch._ops.OpOverload)
        if not is_operator or result is None or result.device.type != "openreg":
            continue
        if node.target is put or node.target.namespace not in ("aten", "prims"):
            continue
        for source in node.all_input_nodes:
            value = _tensor_of(source)
            if value is None:
                continue
            if not value.is_cpu or value.dim() > 0:
                break
            with gm.graph.inserting_before(node):
                moved = gm.graph.call_function(put, (source, result.device, True))
            with value.fake_mode:  # type: ignore[attr-defined]
                moved.meta["val"] = put(value, result.device, True)
            node.replace_input_with(source, moved)
