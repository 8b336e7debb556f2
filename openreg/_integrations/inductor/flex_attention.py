"""Compiled FlexAttention, as ordinary operators.

Inductor has only Triton templates for it, and a C++ one without a backward pass. So the device
compiles torch's dense formula, which holds the whole matrix of scores. That formula asks only
`mask_mod`, whereas the kernels also skip the blocks that a `BlockMask` does not list.
"""

import inspect
from typing import Any

import torch
from torch import Tensor, fx
from torch._inductor.pattern_matcher import fwd_only
from torch._inductor.virtualized import V
from torch.fx.experimental.proxy_tensor import make_fx


def _listed_blocks(counts: Tensor, indices: Tensor, width: int) -> Tensor:
    """For each batch, head and row of blocks, which of the `width` blocks are listed."""
    is_used = torch.arange(indices.shape[-1], device=indices.device) < counts[..., None]
    columns = torch.arange(width, device=indices.device)
    return ((indices[..., None] == columns) & is_used[..., None]).any(-2)


def _following_blocks(formula: Any) -> Any:
    """The same formula, with a `mask_mod` that looks up each block in the mask's lists."""

    def call(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(formula).bind(*args, **kwargs)
        given.apply_defaults()
        key, block_mask = given.arguments["key"], given.arguments["block_mask"]
        _, _, counts, indices, full_counts, full_indices, *_, height, width, mask_mod = block_mask
        blocks_in_row = (key.shape[-2] + width - 1) // width
        partial = _listed_blocks(counts, indices, blocks_in_row)
        full = torch.zeros_like(partial)
        if full_counts is not None:
            full = _listed_blocks(full_counts, full_indices, blocks_in_row)

        def mask_by_blocks(b: Tensor, h: Tensor, row: Tensor, column: Tensor, *held: Any) -> Any:
            *buffers, partial, full = held
            at = b % partial.shape[0], h % partial.shape[1], row // height, column // width
            return full[at] | (partial[at] & mask_mod(b, h, row, column, *buffers))

        given.arguments["block_mask"] = (*block_mask[:-1], mask_by_blocks)
        buffers = given.arguments["mask_mod_other_buffers"]
        given.arguments["mask_mod_other_buffers"] = (*buffers, partial, full)
        return formula(*given.args, **given.kwargs)

    return call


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
        traced = _trace(gm, node, _following_blocks(formula), inputs)
        for constant in traced.graph.find_nodes(op="get_attr"):
            setattr(gm, name := f"{node.name}{constant.target}", getattr(traced, constant.target))
            constant.target = name
        given = dict(zip(traced.graph.find_nodes(op="placeholder"), inputs, strict=True))
        with gm.graph.inserting_before(node):
            _replace_uses(node, gm.graph.graph_copy(traced.graph, given))
        for each in subgraphs:
            if not each.users:
                gm.graph.erase_node(each)
