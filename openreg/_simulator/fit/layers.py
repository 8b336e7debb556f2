"""Finds the numbered layers in a graph of Dynamo's, whose modules' hooks do not run."""

import re
from typing import Any, NamedTuple

import torch

# The end of a module's source, as in `L['self'].layers[3]` or `L['self']._modules['3']`.
_NUMBERED = re.compile(r"(\.\d+|\['?\d+'?\])$")


class Layers(NamedTuple):
    inputs: list[int]  # For each call of a layer, the bytes that it is the first to take.
    elements: list[int]  # The sizes that the layers' tensors have.


def _tensor(node: Any) -> torch.Tensor | None:
    value = node.meta.get("example_value")
    return value if isinstance(value, torch.Tensor) else None


def _elements(tensor: torch.Tensor) -> int:
    """A size that varies counts as it is now. Asking the tensor would fix it."""
    count: Any = tensor.numel()
    return int(count.node.hint or 0) if isinstance(count, torch.SymInt) else int(count)


def _layer_of(node: Any) -> str | None:
    """The outermost. The key tells two calls of one module apart."""
    for key, (source, _) in node.meta.get("nn_module_stack", {}).items():
        if _NUMBERED.search(source):
            return str(key)
    return None


def find(graph: Any) -> Layers:
    inputs: dict[str, int] = {}
    elements, taken = set(), set()
    for node in graph.nodes:
        if node.op == "placeholder" or (layer := _layer_of(node)) is None:
            continue
        inputs.setdefault(layer, 0)
        for each in (node, *node.all_input_nodes):
            if (tensor := _tensor(each)) is None:
                continue
            elements.add(_elements(tensor))
            is_from_outside = each.op != "placeholder" and _layer_of(each) != layer
            if is_from_outside and each not in taken:
                taken.add(each)
                inputs[layer] += _elements(tensor) * tensor.element_size()
    return Layers(list(inputs.values()), sorted(elements))
