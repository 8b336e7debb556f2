"""One call of each operator in OpInfo, the database that torch's own tests use."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from . import Unavailable

SAMPLES_CONSIDERED = 40  # The first dozen may all be empty.


def operators() -> dict[str, Any]:
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except Exception as error:
        raise Unavailable(
            f"torch's OpInfo database cannot be imported ({error}). "
            "Try `pip install expecttest numpy`."
        ) from error
    # Jiterator's entries compile CUDA source, and are not operators.
    found = {op.full_name: op for op in op_db if not op.name.startswith("jiterator")}
    return dict(sorted(found.items()))


def _size(leaves: list[Any]) -> tuple[int, int]:
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.numel()]
    return len(tensors), sum(tensor.numel() for tensor in tensors)


class Call:
    """The sample with the most tensors, and then the most elements, among an operator's first.

    It is drawn on the CPU, so that a difference in the device's random numbers stays out of it.
    """

    def __init__(self, op: Any) -> None:
        supported = op.supported_dtypes("cuda")
        preferred = [d for d in (torch.float32, torch.int64, torch.complex64) if d in supported]
        dtype = (preferred or sorted(supported, key=str) or [torch.float32])[0]
        samples = itertools.islice(op.sample_inputs("cpu", dtype), SAMPLES_CONSIDERED)
        flat = [tree_flatten(((s.input, *s.args), s.kwargs)) for s in samples]
        self._op = op
        self._leaves, self._spec = max(flat, key=lambda each: _size(each[0]))
        self.tensors = [i for i, leaf in enumerate(self._leaves) if isinstance(leaf, torch.Tensor)]

    def bind(self, on_cpu: int | None = None) -> Callable[[], Any]:
        """Copies the tensors to the device, except the one at `on_cpu`, an item of `tensors`."""
        leaves = list(self._leaves)
        for i in self.tensors:
            leaves[i] = leaves[i].to("cpu" if i == on_cpu else "cuda", copy=True)
        args, kwargs = tree_unflatten(leaves, self._spec)
        if "device" in kwargs:
            kwargs["device"] = "cuda"
        return partial(self._op, *args, **kwargs)
