"""Fake kernels, made from the names of the inputs that an operator's outputs resemble."""

from collections.abc import Callable, Sequence

import torch
from torch._C import FunctionSchema

_TENSOR, _OPTIONAL, _LIST = "Tensor", "Optional[Tensor]", "List[Tensor]"
_ADVICE = "Pass `fake=`: a function that returns empty outputs, or the names of tensor parameters."


def make_fake(schema: FunctionSchema, names: Sequence[str] | None) -> Callable[..., object]:
    """With no `names`, the outputs resemble the first tensor inputs."""
    op = schema.name
    types = {argument.name: str(argument.type) for argument in schema.arguments}
    returns = [str(result.type) for result in schema.returns]
    returns_list = returns == [_LIST] and names is not None
    if names is not None:
        _check_names(op, names, types)
    if not returns_list and any(result not in (_TENSOR, _OPTIONAL) for result in returns):
        raise TypeError(f"{op} returns {', '.join(returns)}, which no input resembles. {_ADVICE}")
    if names is None:
        candidates = [name for name, kind in types.items() if kind in (_TENSOR, _OPTIONAL)]
        count = len(returns)
    else:
        candidates = list(names)
        count = len(names) if returns_list else len(returns)
        if len(names) != count:
            raise ValueError(
                f"{op} has {count} output(s), but `fake` names {len(names)}. Give one name for "
                "each output, or a function."
            )
    if len(candidates) < count:
        raise ValueError(
            f"{op} has {count} output(s), but only {len(candidates)} tensor input(s) for them to "
            f"resemble. {_ADVICE}"
        )

    def fake(*args: object, **kwargs: object) -> object:
        # The dispatcher leaves out trailing arguments that have their defaults.
        given = dict(zip(types, args, strict=False)) | kwargs
        models = [t for name in candidates if isinstance(t := given.get(name), torch.Tensor)]
        if len(models) < count:
            raise ValueError(f"{op} was given too few tensors among {candidates}. {_ADVICE}")
        outputs = [torch.empty_like(model) for model in models[:count]]
        if returns_list:
            return outputs
        return outputs[0] if count == 1 else tuple(outputs) or None

    return fake


def _check_names(op: str, names: object, types: dict[str, str]) -> None:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"`fake` must be a function or a list of parameter names, not {names!r}.")
    for name in names:
        if name not in types:
            raise ValueError(f"{op} has no parameter '{name}'. It has: {', '.join(types)}.")
        if types[name] not in (_TENSOR, _OPTIONAL):
            raise TypeError(f"In {op}, '{name}' is {types[name]}, not a tensor. {_ADVICE}")
