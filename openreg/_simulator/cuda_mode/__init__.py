"""CUDA mode: code that says "cuda" runs on openreg.

Tensors stay openreg's. Only the name changes, where it enters torch and where it leaves. Each
module here changes one part of torch through `Patches`, which knows how to undo it.
"""

import contextlib
import importlib
import os
import threading
from collections.abc import Iterator

import openreg
from openreg._C import cuda_mode
from openreg._device_module._utils import publish

# Set for child processes. `import openreg` then enters the mode for good.
CUDA_MODE_SETTING = "_OPENREG_AS_CUDA"

# In the order in which they are installed.
_MODULES = (
    "devices",
    "tensors",
    "namespace",
    "properties",
    "processes",
    "streams",
    "memory",
    "pools",
    "addresses",
    "driver",
    "backends",
    "autocast",
    "monitoring",
    "profiling",
    "sharing",
    "parallel",
    "distributed",
    "nccl",
    "tracing",
    "inductor",
    "foreign",
    "kernels",
    "flash_attn",
    "bitsandbytes",
    "compiled_graphs",
)

_lock = threading.Lock()
_installed = contextlib.ExitStack()
_users = 0


def _install() -> None:
    # Imported here, so that `import torch` does not pay for a mode that is off.
    from openreg._simulator.cuda_mode.patches import Patches

    # All before the first change, since some note torch's originals as they are imported.
    modules = [importlib.import_module(f"{__name__}.{name}") for name in _MODULES]
    with Patches() as patches:
        cuda_mode.override_dispatch()  # See Note [CUDA mode in the dispatcher].
        patches.callback(cuda_mode.restore_dispatch)
        patches.callback(cuda_mode.revive)  # See Note [Device-side asserts].
        for module in modules:
            module.install(patches)
        _installed.push(patches.pop_all())


def _add_users(count: int) -> None:
    global _users  # noqa: PLW0603
    with _lock:
        if _users + count <= 0:
            _installed.close()
        elif _users <= 0:
            _install()
        _users += count


@contextlib.contextmanager
def as_cuda() -> Iterator[None]:
    """A context in which "cuda" means openreg, and tensors on openreg report a CUDA device.

    It applies to the whole process, may be nested, and is undone when the last block ends.
    Other threads must not be running operators at the start of the first or the end of the last.
    """
    _add_users(1)
    try:
        yield
    finally:
        _add_users(-1)


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """A context in which the enclosing `as_cuda` blocks do not count."""
    users = _users
    _add_users(-users)
    try:
        yield
    finally:
        _add_users(users)


def enter_if_inherited() -> None:
    if os.environ.get(CUDA_MODE_SETTING) == "1":
        _add_users(1)


def register() -> None:
    publish(openreg, as_cuda)
