"""Waits for a program to name the device, while torch knows nothing of it.

It lies below the `openreg` package and outside it, since importing any part of that loads the
backend. Each way to name the device gets a placeholder that loads it and then repeats the request.
"""

import contextlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Loads the backend, or raises a `RuntimeError` that says why not.
Wake = Callable[[], None]

# Before torch's own handlers for checkpoints, which start at 10. No two may share a number.
_DESERIALIZER_PRIORITY = -5_150

# torch refuses to define a name that exists, so these go before the backend registers.
_placeholders = contextlib.ExitStack()
# These stay until it has, so that other threads wait for it.
_watches = contextlib.ExitStack()
# What a loaded backend would have learnt meanwhile.
_catch_up: list[Callable[[], None]] = []


def begin(wake: Wake) -> None:
    """Has `wake` called when the program names the device. If this raises, nothing has changed."""
    import torch

    try:
        _watch_device_strings(wake)
        _watch_device_module(torch, wake)
        _watch_checkpoints(torch, wake)
        _watch_process_groups(torch, wake)
        _add_placeholders(torch, wake)
    except BaseException:
        abandon()
        raise
    _follow_the_seed(torch)


def abandon() -> None:
    """Undoes `begin`."""
    _placeholders.close()
    _watches.close()
    _catch_up.clear()


@contextlib.contextmanager
def ending() -> Iterator[None]:
    """The context in which the backend loads. If that fails, naming the device tries again."""
    _placeholders.close()
    yield
    for action in _catch_up:
        action()
    abandon()


def _watch_device_strings(wake: Wake) -> None:
    from _openreg_dormant import _device_strings

    _watches.callback(_device_strings.stop)
    _device_strings.watch(wake)


class _DeviceModuleFinder:
    """Serves `import torch.openreg`. It comes last, so other imports do not pass it."""

    def __init__(self, wake: Wake) -> None:
        self._wake = wake

    def stop(self) -> None:
        finder: Any = self
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return importlib.util.spec_from_loader(name, loader) if name == "torch.openreg" else None

    def create_module(self, spec: ModuleSpec) -> None:
        try:
            self._wake()
        except RuntimeError as error:
            raise ImportError(str(error), name=spec.name) from error
        self._module = sys.modules[spec.name]

    def exec_module(self, blank: ModuleType) -> None:
        sys.modules[blank.__name__] = self._module  # The import gives what it finds there.


def _watch_device_module(torch: Any, wake: Wake) -> None:
    """There is no attribute to find, so code that walks over torch's does not wake the device."""
    look_up = torch.__getattr__

    def wake_and_look_up(name: str) -> object:
        if name == "openreg" and torch.__getattr__ is wake_and_look_up:
            try:
                wake()
            except RuntimeError as error:
                raise AttributeError(f"torch.openreg is missing. {error}") from error
        return vars(torch)[name] if name in vars(torch) else look_up(name)

    torch.__getattr__ = wake_and_look_up
    _watches.callback(setattr, torch, "__getattr__", look_up)
    finder: Any = _DeviceModuleFinder(wake)
    sys.meta_path.append(finder)
    _watches.callback(finder.stop)


def _watch_checkpoints(torch: Any, wake: Wake) -> None:
    """Restores nothing itself: torch's handler, which comes later, then knows the name."""
    watching = [True]  # torch has no way to remove a handler.

    def deserialize(storage: object, location: str) -> None:
        if watching and location.partition(":")[0] == "openreg":
            wake()

    torch.serialization.register_package(_DESERIALIZER_PRIORITY, lambda _: None, deserialize)
    _watches.callback(watching.clear)


def _watch_process_groups(torch: Any, wake: Wake) -> None:
    """Making a group starts by reading the name of its backend, which may be "occl"."""
    if not torch.distributed.is_available():
        return
    backend = torch.distributed.Backend
    read = vars(backend)["__new__"]

    def wake_and_read(cls: type, name: object) -> object:
        if "occl" in re.split("[:, ]", str(name).lower()):
            wake()
        return read(cls, name)

    backend.__new__ = staticmethod(wake_and_read)
    _watches.callback(setattr, backend, "__new__", read)


def _add_placeholders(torch: Any, wake: Wake) -> None:
    def openreg(self: Any, *args: Any, **kwargs: Any) -> Any:
        wake()
        return self.openreg(*args, **kwargs)

    class Operators:
        def __getattr__(self, name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            wake()
            return getattr(torch.ops.openreg, name)

    for owner, name, placeholder in (
        (torch.Tensor, "openreg", openreg),
        (torch.Tensor, "is_openreg", False),
        (torch.nn.Module, "openreg", openreg),
        (torch.ops, "openreg", Operators()),
    ):
        setattr(owner, name, placeholder)
        _placeholders.callback(delattr, owner, name)


def _follow_the_seed(torch: Any) -> None:
    """`torch.manual_seed` seeds only the devices that torch knows, and leaves this one trace."""
    unseeded = torch.initial_seed()

    def seed_devices() -> None:
        if (seed := torch.initial_seed()) != unseeded:
            torch.openreg.manual_seed_all(seed)

    _catch_up.append(seed_devices)
