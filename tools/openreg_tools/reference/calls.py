"""An operator's arguments, and their copies on the CPU."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

Arguments = dict[str, Any]  # By the names of the schema.


def tensors_of(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from tensors_of(each)


def map_values(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [map_values(function, each) for each in value]
    return function(value)


def map_arguments(function: Callable[[Any], Any], arguments: Arguments) -> Arguments:
    return {name: map_values(function, value) for name, value in arguments.items()}


def span_of(tensor: Tensor) -> Tensor:
    """The elements from its first to its last, with those in its gaps."""
    last = sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.as_strided((last + 1 if tensor.numel() else 0,), (1,))


def copy_to_cpu(tensor: Tensor) -> Tensor:
    """With the same strides. It asks for plain copies only, as the device's others may be wrong."""
    if tensor.layout != torch.strided or tensor.is_contiguous():
        return tensor.to("cpu", copy=True)
    return span_of(tensor).to("cpu", copy=True).as_strided(tensor.shape, tensor.stride())


class Signature:
    def __init__(self, op: Any) -> None:
        schema = op._schema
        self.op, self.name = op, schema.name.partition("::")[2]
        self.parameters = [each.name for each in schema.arguments]
        self.defaults = {
            each.name: each.default_value for each in schema.arguments if each.has_default_value()
        }
        self.positional = [each.name for each in schema.arguments if not each.kwarg_only]
        self.written = [
            each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write
        ]
        # They are updated although the schema does not say so.
        self.written += [
            each
            for each in ("running_mean", "running_var")
            if each in self.parameters and each not in self.written
        ]

    def bind(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        return dict(zip(self.parameters, args, strict=False)) | kwargs

    def call(self, arguments: Arguments) -> Any:
        args = [arguments[name] for name in self.positional if name in arguments]
        return self.op(
            *args,
            **{name: value for name, value in arguments.items() if name not in self.positional},
        )

    def get(self, arguments: Arguments, name: str) -> Any:
        return arguments.get(name, self.defaults.get(name))


signature_of = functools.cache(Signature)


class Snapshot:
    """The arguments as they were before the call."""

    def __init__(self, signature: Signature, arguments: Arguments) -> None:
        self.signature = signature
        self.originals: dict[int, Tensor] = {}  # By the `id` of each copy.
        copies: dict[int, Tensor] = {}

        def copy(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            if id(value) not in copies:
                copies[id(value)] = copy_to_cpu(value)
                self.originals[id(copies[id(value)])] = value
            return copies[id(value)]

        self.arguments = map_arguments(copy, arguments)

    def for_the_cpu(self, convert: Callable[[Any], Any] = lambda value: value) -> Arguments:
        """Arguments that the operator may write to. `convert` is applied to each value once."""
        written = {
            id(each)
            for name in self.signature.written
            for each in tensors_of(self.arguments.get(name))
        }
        made: dict[int, Any] = {}

        def make(value: Any) -> Any:
            if isinstance(value, torch.device):
                return torch.device("cpu")
            if id(value) not in made:
                made[id(value)] = convert(copy_to_cpu(value) if id(value) in written else value)
            return made[id(value)]

        arguments = map_arguments(make, self.arguments)
        return arguments | {"pin_memory": None} if "pin_memory" in arguments else arguments
