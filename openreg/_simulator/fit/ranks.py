"""Makes every process group torch's fake one, so that one rank can stand for a whole job."""

import functools
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch.distributed as dist

from openreg._simulator.cuda_mode import nccl
from openreg._simulator.cuda_mode.patches import Patches


def install(patches: Patches, note: Callable[[str], None]) -> None:
    if not dist.is_available():
        return
    c10d: Any = dist.distributed_c10d
    backends = c10d.BackendConfig.get_device_backend_map

    def rendezvous(url: str, rank: int = -1, size: int = -1, **options: object) -> Iterator[Any]:
        rank = rank if rank >= 0 else int(os.environ.get("RANK", "0"))
        size = size if size > 0 else int(os.environ.get("WORLD_SIZE", "1"))
        yield dist.HashStore(), rank, size

    @functools.wraps(backends)
    def fake_backends(config: Any) -> dict[str, str]:
        importlib.import_module("torch.testing._internal.distributed.fake_pg")  # Registers it.
        note("Collectives were skipped. NCCL's own buffers, often 0.5 to 1 GiB, are not counted.")
        return dict.fromkeys(backends(config), "fake")

    patches.set(c10d, "rendezvous", rendezvous)
    patches.set(c10d.BackendConfig, "get_device_backend_map", fake_backends)
    patches.set(nccl, "find_clash", lambda *arguments: "")  # No other rank will answer.
