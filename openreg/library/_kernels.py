"""Python functions as the device's kernels."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket

from openreg._C import kernels

Function = Callable[..., Any]

# The fallback itself is built from these, and a kernel's views could not stand in for them.
_RUNTIME_OPERATORS = frozenset(
    f"aten::{name}"
    for name in (
        "empty",
        "empty_strided",
        "_efficientzerotensor",
        "resize_",
        "set_",
        "is_set_to",
        "copy_",
        "_local_scalar_dense",
        "record_stream",
        "_has_compatible_shallow_copy_type",
    )
)

_lock = threading.Lock()
# Holding them keeps a kernel in place when its user drops the result of the decorator.
_kernels: dict["Registration", kernels.KernelRegistration] = {}
_fallbacks: list["Registration"] = []


class Registration:
    """A function that serves as a kernel or as the fallback, until `remove` is called.

    It can still be called as the plain function. As a context, it is removed on leaving.
    """

    def __init__(self, function: Function) -> None:
        if not callable(function):
            raise TypeError(f"Expected a function, but got {type(function).__name__}.")
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __enter__(self) -> "Registration":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def remove(self) -> None:
        """Brings back what this replaced. A second call does nothing."""
        with _lock:
            if self in _kernels:
                _kernels.pop(self).remove()
            elif self in _fallbacks:
                _fallbacks.remove(self)
                _install_latest_fallback()


def kernel(op: str | OpOverload | OpOverloadPacket | CustomOpDef) -> Callable[..., Registration]:
    """Makes the decorated function the device's kernel for one overload of an operator.

    The function takes the schema's arguments, with CPU views for the device's tensors, and
    returns CPU tensors. What it writes to an argument that the schema marks as written is kept.
    """
    overload = _resolve(op)
    if overload._schema.name in _RUNTIME_OPERATORS:
        raise ValueError(f"{overload.name()} is part of the device's runtime, not a kernel.")
    if torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), "CompositeImplicitAutograd"):
        raise ValueError(
            f"{overload.name()} is built from other operators, which give it its gradient. "
            "Register kernels for those."
        )

    def register(function: Function) -> Registration:
        registration = Registration(function)
        with _lock:
            _kernels[registration] = kernels.KernelRegistration(overload.name(), function)
        return registration

    return register


def fallback(fn: Function) -> Registration:
    """Has `fn(op, *args, **kwargs)` compute every operator that has no kernel of its own.

    It gets CPU views, as a `kernel` does, so `op(*args, **kwargs)` runs the CPU's kernel.
    """
    registration = Registration(fn)
    with _lock:
        _fallbacks.append(registration)
        _install_latest_fallback()
    return registration


def _install_latest_fallback() -> None:
    if not _fallbacks:
        kernels.set_fallback(None)
        return
    function = _fallbacks[-1]._function
    kernels.set_fallback(lambda name, overload: functools.partial(function, _find(name, overload)))


def _packet(name: str) -> OpOverloadPacket:
    namespace, _, short = name.rpartition("::")
    packet = getattr(getattr(torch.ops, namespace or "aten"), short, None)
    if not isinstance(packet, OpOverloadPacket):
        raise ValueError(f"There is no operator '{name}'.")
    return packet


def _find(name: str, overload: str) -> OpOverload:
    packet = _packet(name)
    found = getattr(packet, overload or "default", None)
    if not isinstance(found, OpOverload):
        raise ValueError(f"Name one overload of {name}: {', '.join(_overloads(packet))}.")
    return found


def _overloads(packet: OpOverloadPacket) -> list[str]:
    """Those that the dispatcher has. The others belong to TorchScript."""
    names = (getattr(packet, overload).name() for overload in packet.overloads())
    return [name for name in names if torch._C._dispatch_has_kernel(name)]


def _resolve(op: object) -> OpOverload:
    if isinstance(op, CustomOpDef):
        return op._opoverload
    if isinstance(op, OpOverloadPacket):
        op = op._qualified_op_name
    elif isinstance(op, OpOverload):
        op = op.name()
    if not isinstance(op, str):
        raise TypeError(f"Expected an operator, such as torch.ops.aten.sin, or its name: {op!r}")
    name, _, overload = op.partition(".")
    found = _find(name, overload)
    if found.name() not in (overloads := _overloads(_packet(name))):
        raise ValueError(f"Name one overload of {name}: {', '.join(overloads)}.")
    return found
