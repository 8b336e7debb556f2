"""The environment variables that put a Python process on the idle runtime."""

import json
from pathlib import Path
from typing import Any

from idle_cuda import build

_CARDS = Path(__file__).parents[2] / "openreg" / "_simulator" / "cards" / "cards.json"


def cards() -> dict[str, dict[str, Any]]:
    return dict(json.loads(_CARDS.read_bytes())["cards"])


def variables(card: str) -> dict[str, str]:
    """Builds the runtime first, if that is needed."""
    figures = dict(cards()[card])
    figures["major"], figures["minor"] = figures["capability"]
    folder = build.ensure_built()
    return {
        **{
            f"IDLE_CUDA_{name.upper()}": str(value)
            for name, value in figures.items()
            if isinstance(value, int | str)
        },
        "LD_PRELOAD": ":".join(map(str, build.libraries(folder))),
        "OPENREG_AUTOLOAD": "0",
        "TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC": "0",  # To share them, torch would ask NVML.
        # What is compiled here is not fit for a real card, so it stays out of the usual caches.
        "USE_PYTORCH_KERNEL_CACHE": "0",
        "TRITON_CACHE_DIR": str(folder / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor" / card),
        "TRITON_LIBCUDA_PATH": str(folder),
    }
