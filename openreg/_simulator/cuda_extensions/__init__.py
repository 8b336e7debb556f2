"""Builds and runs CUDA C++ extensions. See Note [CUDA extensions], in sources/Bridge.h.

nvcc stays optional: it is looked for when a program in CUDA mode imports torch's builder.
"""

import ctypes
from pathlib import Path

BRIDGE = Path(__file__).parents[2] / "lib" / "libopenreg_cuda.so"
# For the environment. A cached wheel says nothing of what it was built for, so a real GPU's owner
# would be given openreg's build, and the other way round.
WITHOUT_WHEEL_CACHES = {"PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1"}


def register() -> None:
    """An extension finds the bridge only if it is loaded already."""
    ctypes.CDLL(str(BRIDGE))
