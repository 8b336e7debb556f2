"""The kinds of kernel that a `CustomOp` can have."""

import importlib.util
from collections.abc import Callable
from typing import ClassVar

import torch as _torch

from openreg._build import PARTS

_by_name: dict[str, "KernelBackend"] = {}
_listeners: list[Callable[["KernelBackend"], None]] = []


class KernelBackend:
    """A family of kernels for one type of device. Making one registers it, under its name.

    `KernelBackend.torch` stands for an operator's `reference`, and takes any device.
    """

    torch: ClassVar["KernelBackend"]
    cpu: ClassVar["KernelBackend"]
    openreg: ClassVar["KernelBackend"]
    cuda: ClassVar["KernelBackend"]
    triton: ClassVar["KernelBackend"]

    def __init__(
        self, name: str, device_type: str | None, is_available: Callable[[], bool] | None = None
    ) -> None:
        """`is_available` adds a condition of its own, such as an installed compiler."""
        if name in _by_name or hasattr(KernelBackend, name) or name == "name":
            raise ValueError(f"The name '{name}' is taken.")
        self.name = name
        self._device_type = device_type
        self._condition = is_available
        _by_name[name] = self
        setattr(KernelBackend, name, self)
        for listener in _listeners:
            listener(self)

    @property
    def device_type(self) -> str | None:
        """Triton's kernels take "cuda" tensors where there are any, as in CUDA mode."""
        if self.name == "triton" and _torch.cuda.is_available():
            return "cuda"
        return self._device_type

    def __repr__(self) -> str:
        return f"KernelBackend.{self.name}"

    def __reduce__(self) -> tuple[object, ...]:
        return lookup, (self.name,)

    def is_available(self) -> bool:
        """Whether this machine can run the backend's kernels."""
        return is_available(self.name)


def is_available(name: str) -> bool:
    backend = _by_name[name]
    if backend.device_type is not None:
        module = getattr(_torch, backend.device_type, None)
        if module is None or not module.is_available():
            return False
    return backend._condition is None or bool(backend._condition())


def lookup(backend: KernelBackend | str) -> KernelBackend:
    if isinstance(backend, KernelBackend):
        return backend
    if backend not in _by_name:
        raise ValueError(f"There is no backend {backend!r}. There are: {', '.join(_by_name)}.")
    return _by_name[backend]


def registered() -> list[KernelBackend]:
    return list(_by_name.values())


def for_each(listener: Callable[[KernelBackend], None]) -> None:
    """Calls `listener` with every backend, those made later included."""
    _listeners.append(listener)
    for backend in registered():
        listener(backend)


def _has_triton() -> bool:
    runs = "triton" in PARTS or _torch.cuda.is_available()
    return runs and importlib.util.find_spec("triton") is not None


KernelBackend("torch", None)
for _device_type in ("cpu", "openreg", "cuda"):
    KernelBackend(_device_type, _device_type)
KernelBackend("triton", "openreg", _has_triton)
