"""Building a C++ extension that launches kernels on the device."""

from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent


def include_paths() -> list[str]:
    """The folders that hold `openreg_launch.h`, the driver's header and the runtime's headers."""
    return [str(_PACKAGE / "include")]


def library_paths() -> list[str]:
    """The folders that hold `libopenreg_runtime.so`."""
    return [str(_PACKAGE / "lib")]


def Extension(name: str, sources: list[str], **options: Any) -> Any:
    """`torch.utils.cpp_extension.CppExtension`, with the runtime's headers and library added.

    Import `openreg` before loading the result, which then shares the runtime that is loaded.
    """
    from torch.utils import cpp_extension  # Slow, and looks for CUDA.

    ours = {
        "include_dirs": include_paths(),
        "library_dirs": library_paths(),
        "libraries": ["openreg_runtime"],
    }
    merged = {key: [*options.get(key, ()), *values] for key, values in ours.items()}
    return cpp_extension.CppExtension(name, sources, **options | merged)
