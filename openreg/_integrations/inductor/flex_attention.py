"""Compiled FlexAttention, as ordinary operators.

Inductor has only Triton templates for it, and a C++ one without a backward pass. So the device
compiles torch's dense formula, which holds the whole matrix of scores.
"""

from typing import Any

import torch
from torch import fx
from torch._inductor.pattern_matcher import fwd_only
from torch._inductor.virtualized import V
from torch.fx.experimental.proxy_tensor import make_fx


def _trace(gm: fx.GraphModule, node: fx.Node, formula: Any, inputs: list[fx.Node]) -> Any:
    def call(*values: Any) -> Any:
        known = dict(zip(inputs, values, strict=True))
        args, kwargs = fx.map_arg(
            (node.args, node.kwargs),
            lambda each: known[each] if each in known else getattr(gm, str(each.target)),
        )
        return formula(*args, **kwargs)

    examples = [each.meta["val"] for each in inputs]
    with V.fake_mode:
        # In two steps, since the formula has custom derivatives, which `functionalize` refuses.
        return fwd_only(torch.func.functionalize(make_fx(call)(*examples)), examples)


def _replace_uses(node: fx.Node, value: Any) -> None:
    """`value` is a node, or a tuple of which each user takes an item."""
    if isinstance(value, tuple | list):
        for user in list(node.users):
            _replace_uses(user, value[user.args[1]])  # type: ignore[index]
    else:
        node.replace_all_uses_with(value)
    node.graph.erase_node(node)


def expand(gm: fx.GraphModule) -> None:
    operators = torch.ops.higher_order
    for node in list(gm.graph.nodes):
        if node.target not in (operators.flex_attention, operators.flex_attention_backward):
            continue
        if node.args[0].meta["val"].device.type != "openreg":
            continue
        subgraphs = [
            each
            for each in node.all_input_nodes
            if each.op == "get_attr" and isinstance(getattr(gm, str(each.target)), fx.GraphModule)
        ]
        inputs = [each for each in node.all_input_nodes if each not in subgraphs]
        formula = node.target.py_kernels[torch.DispatchKey.CompositeExplicitAutograd]
        traced = _trace(gm, node, formula, inputs)
        for constant in traced.graph.find_nodes(op="get_attr"):
            setattr(gm, name := f"{node.name}{constant.target}", getattr(traced, constant.target))
            constant.target = name
        given = dict(zip(traced.graph.find_nodes(op="placeholder"), inputs, strict=True))
        with gm.graph.inserting_before(node):
            _replace_uses(node, gm.graph.graph_copy(traced.graph, given))
        for each in subgraphs:
            if not each.users:
                gm.graph.erase_node(each)
