"""The sizes of cuBLAS's workspaces, as `torch.backends.cuda` reads and sets them."""

import os
from collections.abc import Callable
from typing import Any

from openreg._C import cuda_rules
from openreg._simulator.cuda_mode.patches import Patches


def _checked(size: object, library: str) -> int:
    if not isinstance(size, int) or isinstance(size, bool):
        raise RuntimeError(f"{library} workspace size must be an int, got {type(size).__name__}")
    if size < 0:
        raise RuntimeError(f"{library} workspace size must be non-negative, got {size}")
    return size


class _LtSize:
    """Only a setting: no product takes this workspace."""

    chosen: int | None = None

    def get(self) -> int:
        if self.chosen is not None:
            return self.chosen
        kib = os.environ.get("CUBLASLT_WORKSPACE_SIZE", "").strip()
        return 1024 * (int(kib) if kib.isdecimal() else 1024)

    def set(self, size: int | None) -> None:
        self.chosen = size


def answers(patches: Patches) -> dict[str, Callable[..., Any]]:
    """What they set lasts as long as `patches`."""
    lt = _LtSize()
    patches.callback(cuda_rules.set_cublas_workspace_size, -1)
    return {
        "clearCublasWorkspaces": cuda_rules.clear_workspaces,
        "getCublasWorkspaceSize": cuda_rules.cublas_workspace_size,
        "setCublasWorkspaceSize": lambda n: cuda_rules.set_cublas_workspace_size(
            _checked(n, "cublas")
        ),
        "resetCublasWorkspaceSize": lambda: cuda_rules.set_cublas_workspace_size(-1),
        "getCublasLtWorkspaceSize": lt.get,
        "setCublasLtWorkspaceSize": lambda n: lt.set(_checked(n, "cublaslt")),
        "resetCublasLtWorkspaceSize": lambda: lt.set(None),
    }
