"""The ways to call an operator with one OpInfo sample.

Some are invalid, such as an in-place call that broadcasts. They must fail as on the CPU.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from openreg_tools.check.arguments import is_plain, leaves, map_tensors, tensors_in, with_gaps
from openreg_tools.check.comparison import Call, with_backward

Form = tuple[str, Call]


def _conjugated(tensor: torch.Tensor) -> torch.Tensor:
    """The same values, behind a conjugate bit."""
    if not tensor.is_complex() or not is_plain(tensor):
        return tensor
    return tensor.detach().conj_physical().conj().requires_grad_(tensor.requires_grad)


def _right_size(tensor: torch.Tensor) -> torch.Tensor:
    return torch.ones(tensor.shape, dtype=tensor.dtype)


def _wrong_size(tensor: torch.Tensor, index: int) -> torch.Tensor:
    shape = [(0,), (1, 1), (tensor.numel() + 3,)][index % 3]
    return torch.ones(shape, dtype=tensor.dtype)


def _form(
    call: Call,
    name: str,
    *,
    function: Callable[..., Any] | None = None,
    each: Callable[[torch.Tensor], torch.Tensor] | None = None,
    backward: bool = False,
    **more: Any,
) -> Form:
    arguments = call.args, call.kwargs | more
    args, kwargs = map_tensors(each, arguments) if each else arguments
    function = with_backward(call.function) if backward else function or call.function
    return name, Call(f"{call.label}, {name}", function, args, kwargs, requires_grad=backward)


def functional(op: Any, sample: Any, index: int) -> Call:
    kwargs = {"device": "cpu"} | sample.kwargs if op.is_factory_function else sample.kwargs
    args = sample.input, *sample.args
    shapes = " ".join(str(list(each.shape)) for each in tensors_in(args)[:4] if not each.is_nested)
    return Call(f"sample {index} {shapes}".rstrip(), op.op, args, kwargs)


def input_forms(op: Any, call: Call) -> Iterator[Form]:
    """Yields the name and the call of each variant of the functional `call`, but for `out=`."""
    inputs = tensors_in((call.args, call.kwargs))
    backward = any(tensor.requires_grad for tensor in inputs)
    if backward:
        yield _form(call, "backward", backward=True)
    if inputs:
        yield _form(call, "with gaps", each=with_gaps, backward=backward)
    if any(tensor.is_complex() for tensor in inputs):
        yield _form(call, "conjugated", each=_conjugated, backward=backward)
    if op.inplace_variant is not None:
        yield _form(call, "in place", function=op.inplace_variant)
        yield _form(call, "in place with gaps", function=op.inplace_variant, each=with_gaps)


def out_forms(op: Any, call: Call, result: Any, index: int) -> Iterator[Form]:
    """The same for the `out=` variants. `result` is what `call` gave on the CPU."""
    results = [leaf for _, leaf in leaves(result)]
    if op.supports_out and all(isinstance(r, torch.Tensor) and is_plain(r) for r in results):
        out = map_tensors(_right_size, result if torch.is_tensor(result) else tuple(result))
        wrong = map_tensors(lambda tensor: _wrong_size(tensor, index), out)
        yield _form(call, "out", out=out)
        yield _form(call, "out with gaps", out=map_tensors(with_gaps, out))
        yield _form(call, "out of the wrong size", out=wrong)
