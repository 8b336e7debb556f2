"""`torch.compile(backend="openreg")`: Inductor, on the pieces between boundary operators.

The graph is cut after autograd has been traced. By then it is flat and functional, and the
backward pass is a graph of its own, which is cut alike.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor.decomposition import select_decomp_table
from torch.fx.passes.split_module import split_module

from openreg.library._flags import is_boundary


def compile_in_pieces(
    graph: fx.GraphModule,
    inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    settings = torch._inductor.list_mode_options(mode or "default") | (options or {})
    compiler = functools.partial(_compile_pieces, settings=settings)
    backend = aot_autograd(
        fw_compiler=compiler,
        bw_compiler=compiler,
        partition_fn=min_cut_rematerialization_partition,
        decompositions=select_decomp_table(),
    )
    return backend(graph, inputs)


def _runs_eagerly(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return _runs_eagerly(node.all_input_nodes[0])
    # An operator that writes to an argument is wrapped in one that takes it as its first argument.
    return is_boundary(node.target) or any(map(is_boundary, node.args[:2]))


def _compile_pieces(
    graph: fx.GraphModule, inputs: Sequence[object], settings: dict[str, Any]
) -> Callable[..., Any]:
    pieces: dict[fx.Node, int] = {}
    piece = 0  # Odd ones run eagerly.
    for node in graph.graph.nodes:
        if node.target is operator.getitem and node.all_input_nodes[0] in pieces:
            pieces[node] = pieces[node.all_input_nodes[0]]  # A tuple cannot cross a cut.
        elif node.op == "call_function":
            is_eager_piece = piece % 2 == 1
            if is_eager_piece != _runs_eagerly(node):
                piece += 1
            pieces[node] = piece
    whole = split_module(graph, graph, pieces.__getitem__, keep_original_order=True)

    for call in whole.graph.find_nodes(op="call_module"):
        part: fx.GraphModule = getattr(whole, call.target)
        if not any(map(_runs_eagerly, part.graph.nodes)):
            examples = [node.meta["val"] for node in part.graph.find_nodes(op="placeholder")]
            delattr(whole, call.target)
            setattr(whole, call.target, _compile(part, examples, settings))
    return make_boxed_func(whole.forward)


def _compile(part: fx.GraphModule, examples: list[Any], settings: dict[str, Any]) -> object:
    with torch.no_grad():
        return torch._inductor.standalone_compile(
            part,
            examples,
            dynamic_shapes="from_tracing_context",
            options={"config_patches": settings},
        )
