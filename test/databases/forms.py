"""The ways to call an operator with one OpInfo sample.

Some are invalid, such as an in-place call that broadcasts. They must fail as on the CPU.
"""

import torch

from .arguments import is_plain, leaves, map_tensors, tensors_in, with_gaps
from .comparison import Call, gradients


def _conjugated(tensor):
    """The same values, behind a conjugate bit."""
    if not tensor.is_complex() or not is_plain(tensor):
        return tensor
    return tensor.detach().conj_physical().conj().requires_grad_(tensor.requires_grad)


def _right_size(tensor):
    return torch.ones(tensor.shape, dtype=tensor.dtype)


def _wrong_size(tensor, index):
    shape = [(0,), (1, 1), (tensor.numel() + 3,)][index % 3]
    return torch.ones(shape, dtype=tensor.dtype)


def _with_backward(function):
    def run(*args, **kwargs):
        output = function(*args, **kwargs)
        return {"output": output, "gradients": gradients(output, (args, kwargs))}

    return run


def _form(call, name, *, function=None, each=None, backward=False, **more):
    arguments = call.args, call.kwargs | more
    args, kwargs = map_tensors(each, arguments) if each else arguments
    function = _with_backward(call.function) if backward else function or call.function
    return name, Call(f"{call.label}, {name}", function, args, kwargs, requires_grad=backward)


def functional(op, sample, index):
    kwargs = {"device": "cpu"} | sample.kwargs if op.is_factory_function else sample.kwargs
    return Call(f"sample {index}", op.op, (sample.input, *sample.args), kwargs)


def input_forms(op, call):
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


def out_forms(op, call, result, index):
    """The same for the `out=` variants. `result` is what `call` gave on the CPU."""
    results = [leaf for _, leaf in leaves(result)]
    if op.supports_out and all(isinstance(r, torch.Tensor) and is_plain(r) for r in results):
        out = map_tensors(_right_size, result if torch.is_tensor(result) else tuple(result))
        wrong = map_tensors(lambda tensor: _wrong_size(tensor, index), out)
        yield _form(call, "out", out=out)
        yield _form(call, "out with gaps", out=map_tensors(with_gaps, out))
        yield _form(call, "out of the wrong size", out=wrong)
