"""Waits for a program to name the device, while torch knows nothing of it.

It lies below the `openreg` package and outside it, since importing any part of that loads the
backend. Each way to name the device gets a placeholder that loads it and then repeats the request.
"""

import contextlib
import functools
import importlib.util
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Loads the backend, or raises a `RuntimeError` that says why not.
Wake = Callable[[], None]

# Before torch's own handlers for checkpoints, which start at 10. No two may share a number.
_DESERIALIZER_PRIORITY = -5_150

# Undoes everything, but only once the backend has loaded, so that other threads wait for it.
_watches = contextlib.ExitStack()
# The seed that the CPU's generator started with. `None` unless openreg is dormant.
_unseeded: int | None = None
_this_thread = threading.local()


def begin(wake: Wake) -> None:
    """Has `wake` called when the program names the device. If this raises, nothing has changed."""
    global _unseeded  # noqa: PLW0603
    import torch

    try:
        _watch_device_strings(wake)
        _watch_device_module(torch, wake)
        _watch_checkpoints(torch, wake)
        _watch_arguments(torch, wake)
        _add_placeholders(torch, wake)
        os.register_at_fork(before=functools.partial(_finish_loading, wake))
    except BaseException:
        abandon()
        raise
    _unseeded = torch.initial_seed()


def abandon() -> None:
    """Undoes `begin`."""
    global _unseeded  # noqa: PLW0603
    _watches.close()
    _unseeded = None


@contextlib.contextmanager
def ending() -> Iterator[None]:
    """The context in which the backend loads. If that fails, naming the device tries again."""
    import torch

    if _unseeded is not None:
        _refuse_inside_a_checkpoint()
    _this_thread.is_loading = True
    try:
        yield
    finally:
        _this_thread.is_loading = False
    # `torch.manual_seed` seeds only the devices that torch knows, and leaves this one trace.
    if _unseeded not in (None, seed := torch.initial_seed()):
        torch.get_device_module("openreg").manual_seed_all(seed)
    abandon()


def _finish_loading(wake: Wake) -> None:
    """A child would wait for ever for the import that another thread of its parent has begun."""
    spec = getattr(sys.modules.get("openreg"), "__spec__", None)
    if getattr(spec, "_initializing", False):
        with contextlib.suppress(RuntimeError):  # That thread reports it.
            wake()


def _watch_device_strings(wake: Wake) -> None:
    from openreg_tools.dormant import _device_strings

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
    from openreg_tools.dormant import _device_strings

    look_up = torch.__getattr__

    def wake_and_look_up(name: str) -> object:
        try:
            wake()
        except RuntimeError as error:
            raise AttributeError(f"torch.openreg is missing. {error}") from error
        return vars(torch)[name] if name in vars(torch) else look_up(name)

    torch.__getattr__ = _device_strings.router(wake_and_look_up, look_up)
    _watches.callback(setattr, torch, "__getattr__", look_up)
    finder: Any = _DeviceModuleFinder(wake)
    sys.meta_path.append(finder)
    _watches.callback(finder.stop)


def _watch_checkpoints(torch: Any, wake: Wake) -> None:
    """Restores nothing itself: torch's handler, which comes later, then knows the name."""

    def deserialize(storage: object, location: str) -> None:
        # torch has no way to remove a handler, so this one outlives the dormancy.
        if _unseeded is not None and location.partition(":")[0] == "openreg":
            wake()

    torch.serialization.register_package(_DESERIALIZER_PRIORITY, lambda _: None, deserialize)


def _watch_arguments(torch: Any, wake: Wake) -> None:
    """These act on the name of a device, or of its process group, before they parse it."""
    targets = [(torch.autograd.profiler.profile, "__init__")]
    if torch.distributed.is_available():
        targets += [
            (torch.distributed.Backend, "__new__"),
            (torch.distributed.device_mesh.DeviceMesh, "__init__"),
        ]

    def watch(owner: type, name: str) -> None:
        original = vars(owner)[name]

        @functools.wraps(getattr(owner, name))
        def wake_and_call(*args: object, **kwargs: object) -> object:
            texts = (each for each in (*args, *kwargs.values()) if isinstance(each, str))
            if any(re.search(r"\b(openreg|occl)\b", text, re.IGNORECASE) for text in texts):
                wake()
            return original(*args, **kwargs)

        setattr(owner, name, wake_and_call)
        _watches.callback(setattr, owner, name, original)

    for target in targets:
        watch(*target)


class _Placeholder:
    """A member that torch defines as the backend registers, which it refuses if one exists."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __get__(self, instance: object, owner: type) -> object:
        if getattr(_this_thread, "is_loading", False):
            raise AttributeError
        return self._value.__get__(instance, owner) if callable(self._value) else self._value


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

    def add(owner: object, name: str, placeholder: object) -> None:
        def remove() -> None:
            if vars(owner)[name] is placeholder:
                delattr(owner, name)

        setattr(owner, name, placeholder)
        _watches.callback(remove)

    for owner in (torch.Tensor, torch.UntypedStorage, torch.nn.utils.rnn.PackedSequence):
        add(owner, "openreg", _Placeholder(openreg))
        add(owner, "is_openreg", _Placeholder(False))
    add(torch.nn.Module, "openreg", _Placeholder(openreg))
    add(torch.ops, "openreg", Operators())


def _refuse_inside_a_checkpoint() -> None:
    """torch does so for a device that it knows, since dropout would get wrong gradients."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "torch.utils.checkpoint" and (
            frame.f_locals.get("preserve") and not frame.f_locals.get("use_reentrant")
        ):
            raise ImportError(
                "The device was first used inside torch.utils.checkpoint, which has therefore not "
                "saved its random state. Move the checkpoint's inputs to the device first."
            )
