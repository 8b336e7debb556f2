"""Makes every process group torch's fake one, so that one rank can stand for a whole job."""

import functools
import importlib
import os
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from openreg._simulator.cuda_mode.patches import Patches

has_skipped_collectives = False


def install(patches: Patches) -> None:
    if not dist.is_available():
        return
    c10d: Any = dist.distributed_c10d
    backends = c10d.BackendConfig.get_device_backend_map

    def rendezvous(url: str, rank: int = -1, size: int = -1, **options: object) -> Iterator[Any]:
        rank = rank if rank >= 0 else int(os.environ.get("RANK", "0"))
        size = size if size > 0 else int(os.environ.get("WORLD_SIZE", "1"))
        yield torch._C._distributed_c10d.HashStore(), rank, size

    @functools.wraps(backends)
    def fake_backends(config: Any) -> dict[str, str]:
        global has_skipped_collectives  # noqa: PLW0603
        has_skipped_collectives = True
        importlib.import_module("torch.testing._internal.distributed.fake_pg")  # Registers it.
        return dict.fromkeys(backends(config), "fake")

    patches.set(c10d, "rendezvous", rendezvous)
    patches.set(c10d.BackendConfig, "get_device_backend_map", fake_backends)
    _skip_gradient_reduction(patches)


def _skip_gradient_reduction(patches: Patches) -> None:
    """DDP and its hooks read a collective's result, which the fake group does not always give."""
    ddp: Any = DistributedDataParallel
    initialize, register = ddp.__init__, ddp.register_comm_hook

    @functools.wraps(initialize)
    def initialize_without_reduction(model: Any, *args: Any, **kwargs: Any) -> None:
        from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

        initialize(model, *args, **kwargs)
        if hasattr(model, "reducer"):
            register(model, None, noop_hook)

    patches.set(ddp, "__init__", initialize_without_reduction)
    for name in ("register_comm_hook", "_register_builtin_comm_hook"):
        patches.set(ddp, name, lambda *args, **kwargs: None)
