"""Runs the kernels that libraries register for CUDA. See Note [Other libraries' CUDA kernels]."""

import atexit
import ctypes
import dataclasses
import functools
import gc
import sys
import weakref
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from typing import Any

import torch
from torch.library import Library

from openreg._C import cuda_mode
from openreg._simulator.cuda_mode import prebuilt
from openreg._simulator.cuda_mode.patches import Patches

_SUBSTITUTIONS = {
    cuda_mode.Substitution.compiled: "its CUDA kernel is compiled, so its CPU kernel ran",
    cuda_mode.Substitution.missing: "it has no CUDA kernel here, so its CPU kernel ran",
    cuda_mode.Substitution.prebuilt: "its CUDA kernel calls a prebuilt library, so another ran",
}
_PORTABLE_KEYS = (
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
    "CompositeImplicitAutograd",
)
# Their CUDA kernels are torch's own, for which the device has its rules.
_TORCHS_NAMESPACES = ("aten::", "fsdp::")


def _device_key(key: str) -> str | None:
    """As `AutogradPrivateUse1` for `AutogradCUDA`. Autocast's rules have their own module."""
    if key.endswith("CUDA") and key != "AutocastCUDA":
        return key.removesuffix("CUDA") + "PrivateUse1"
    return None


def _torchs_shortcuts() -> list[Library]:
    """torch puts faster kernels in front of some of its compiled ones, and falls back on those."""
    registry = sys.modules.get("torch._native.registry")
    tables = (
        [each for each in vars(registry).values() if isinstance(each, dict)] if registry else []
    )
    return [each for table in tables for each in table.values() if isinstance(each, Library)]


@dataclasses.dataclass(eq=False)
class _Kernel:
    """It is among its library's handles, so that the route goes when the kernel does."""

    name: str
    overload: str
    key: str
    can_run: Callable[[], bool]
    route: cuda_mode.Route | None = None
    is_gone: bool = False

    def start_route(self) -> None:
        """A kernel may be registered before its operator is defined."""
        if self.route is None and not self.is_gone:
            keys = self.key, str(_device_key(self.key))
            self.route = cuda_mode.route(self.name, self.overload, *keys, self.can_run)

    def destroy(self) -> None:
        self.route, self.is_gone = None, True


class _Routes:
    def __init__(self) -> None:
        self._kernels: weakref.WeakKeyDictionary[_Kernel, None] = weakref.WeakKeyDictionary()

    def add(self, library: Library, entry: str, can_run: Callable[[], bool]) -> None:
        """`entry` is torch's name for the kernel: `namespace/operator.overload/key`."""
        namespace, operator, key = entry.split("/")
        if _device_key(key) and library not in _torchs_shortcuts():
            name, _, overload = operator.partition(".")
            kernel = _Kernel(f"{namespace}::{name}", overload, key, can_run)
            kernel.start_route()
            library._registration_handles.append(kernel)  # type: ignore[arg-type]
            self._kernels[kernel] = None

    def start_waiting(self) -> None:
        for kernel in list(self._kernels):
            kernel.start_route()

    def add_existing(self) -> None:
        """Their functions are out of reach, so they are taken to be able to run."""
        entries = {each for each in torch.library._impls if _device_key(each.split("/")[-1])}
        if entries <= {entry for each in _torchs_shortcuts() for entry in each._op_impls}:
            return  # Looking for the libraries takes a while.
        for library in gc.get_objects():
            if issubclass(type(library), Library) and library.m is not None:
                for entry in sorted(entries & library._op_impls):
                    self.add(library, entry, lambda: True)

    def clear(self) -> None:
        for kernel in reversed(list(self._kernels)):
            kernel.destroy()


class _CompiledKernels:
    """The dispatcher would run a portable kernel on the device, with all of its temporaries.

    Beside a compiled CUDA kernel it only stands in, so a route sends it to the host.
    """

    def __init__(self) -> None:
        self._routes: dict[str, cuda_mode.Route | None] = {}
        # Also at exit, since the dispatcher outlives Python and would then release its functions.
        self.clear = weakref.finalize(self, self._routes.clear)

    def look(self) -> None:
        """The dispatcher tells nobody of a new kernel."""
        for operator in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"):
            self.consider(operator)

    def consider(self, operator: str) -> None:
        if operator.startswith(_TORCHS_NAMESPACES) or not torch._C._dispatch_has_kernel(operator):
            return
        has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator)
        is_compiled = has_kernel("CUDA") and not has_kernel("PrivateUse1")  # Or it would run.
        if is_compiled and any(map(has_kernel, _PORTABLE_KEYS)):
            name, _, overload = operator.partition(".")
            keys = "CUDA", "PrivateUse1"
            self._routes[operator] = cuda_mode.route(name, overload, *keys, lambda: False)

    def look_after(self, patches: Patches, owner: type, name: str) -> None:
        load = getattr(owner, name)

        @functools.wraps(load)
        def load_and_look(*args: Any, **kwargs: Any) -> None:
            load(*args, **kwargs)
            self.look()

        patches.set(owner, name, load_and_look)


def take_substitutions() -> dict[str, str]:
    """The operators whose CUDA kernel has not run since the last call, each with the reason."""
    return {name: _SUBSTITUTIONS[kind] for name, kind in cuda_mode.take_substitutions().items()}


@atexit.register
def _print_substitutions() -> None:
    for name, reason in take_substitutions().items():
        print(f"openreg: {name} was not tested on CUDA: {reason}", file=sys.stderr)


def install(patches: Patches) -> None:
    routes = _Routes()
    patches.callback(routes.clear)
    routes.add_existing()
    compiled = _CompiledKernels()
    patches.callback(compiled.clear)
    compiled.look()
    compiled.look_after(patches, ctypes.CDLL, "__init__")
    compiled.look_after(patches, ExtensionFileLoader, "exec_module")
    register, define = Library.impl, Library.define

    @functools.wraps(define)
    def define_and_route(*args: Any, **kwargs: Any) -> Any:
        name = define(*args, **kwargs)
        routes.start_waiting()
        return name

    @functools.wraps(register)
    def register_and_route(
        library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any
    ) -> None:
        register(library, op_name, fn, dispatch_key, **options)
        if str(getattr(fn, "__module__", "")).startswith("torch._native."):
            return  # One of torch's shortcuts, whose library is not in its tables yet.
        if isinstance(op_name, str):
            name = op_name
        else:
            name = ".".join(filter(None, (op_name._schema.name, op_name._schema.overload_name)))
        name, key = name.rpartition("::")[2], dispatch_key or library.dispatch_key
        routes.add(library, f"{library.ns}/{name}/{key}", lambda: not prebuilt.is_called_by(fn))
        if key in ("", *_PORTABLE_KEYS):
            compiled.consider(f"{library.ns}::{name}")

    patches.set(Library, "define", define_and_route)
    patches.set(Library, "impl", register_and_route)

    if get_kernel := getattr(torch._C, "_dispatch_get_computed_kernel_for_dispatch_key", None):

        def get_devices_kernel(op: str, key: Any) -> Any:
            """An override keeps the kernel that it replaces, to fall back on."""
            device_key = _device_key(key.name)
            return get_kernel(op, getattr(torch.DispatchKey, device_key) if device_key else key)

        patches.set(torch._C, get_kernel.__name__, get_devices_kernel)
