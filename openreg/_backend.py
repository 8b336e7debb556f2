"""Makes openreg torch's PrivateUse1 backend."""

import atexit
import importlib
import os
import pkgutil
import sys
import warnings

import torch
from torch.utils import backend_registration

_REBUILD = "pip install --no-build-isolation --no-deps --force-reinstall <openreg's source>"


def load(folders: tuple[str, ...] = ("_integrations",)) -> None:
    """Registers the library, and the parts in `folders` that it was built with.

    Starts no thread and maps no device memory.
    """
    # Loading cannot be undone, and may crash if these fail, so they come first.
    _check_slot_is_free()
    _check_torch_version()
    importlib.import_module("openreg._C")

    from openreg import _device_module

    # Before the name is taken, so that a second attempt fails for the same reason as the first.
    parts = [importlib.import_module(f"openreg.{name}") for name in _enabled_parts(folders)]
    # LITERALINCLUDE START: register.
    backend_registration.rename_privateuse1_backend("openreg")
    torch._register_device_module("openreg", _device_module)
    sys.modules["torch.openreg.memory"] = _device_module.memory  # Or its import would copy it.
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    # LITERALINCLUDE END: register.
    _forget_the_last_accelerator()
    atexit.register(_drain)
    for part in parts:
        part.register()


def _enabled_parts(folders: tuple[str, ...]) -> list[str]:
    """The modules of the build's parts. A part that is all C++ has none."""
    enabled = importlib.import_module("openreg._build").PARTS
    names = ["_compat"] if "compat" in enabled else []
    for folder in folders:
        modules = pkgutil.iter_modules([os.path.join(os.path.dirname(__file__), folder)])
        names += [f"{folder}.{module.name}" for module in modules if module.name in enabled]
    return names


def _forget_the_last_accelerator() -> None:
    """A program may have run for a while without the backend, and torch remembers some answers."""
    torch.get_device_module.cache_clear()
    # The device whose autocast state a checkpoint restores, if none of its arguments says.
    if (checkpoint := sys.modules.get("torch.utils.checkpoint")) and (
        checkpoint.DefaultDeviceType._default_device_type == "cpu"
    ):
        checkpoint.DefaultDeviceType.set_device_type("openreg")


def _check_slot_is_free() -> None:
    name = torch._C._get_privateuse1_backend_name()
    if name != "privateuseone":
        raise ImportError(
            f"torch has room for one out-of-tree device, and '{name}' has taken it. To use openreg "
            "instead, set TORCH_DEVICE_BACKEND_AUTOLOAD=0 and import only openreg."
        )


def _check_torch_version() -> None:
    try:
        built_for = importlib.import_module("openreg._build").TORCH_VERSION
    except ModuleNotFoundError:
        raise ImportError(f"This copy of openreg has not been built. Run: {_REBUILD}") from None
    if _release(built_for) != _release(torch.__version__):
        raise ImportError(
            f"openreg was built against torch {built_for}, but torch {torch.__version__} is "
            f"installed. Install that version, or rebuild with: {_REBUILD}"
        )


def _release(version: str) -> str:
    """The CPU and GPU builds of one release share an ABI. Builds from two commits need not."""
    return version if "+git" in version else version.partition("+")[0]


def _drain() -> None:
    """Finishes the work of other threads before the interpreter and torch are torn down."""
    from openreg import _C

    if not _C.is_initialized():
        return
    _C.settle_autograd_threads()
    for device in range(_C.device_count()):
        try:
            _C.synchronize_device(device)
        except RuntimeError as error:
            warnings.warn(f"A kernel on openreg:{device} failed unnoticed: {error}", stacklevel=1)
