"""`occl`, the device's backend for `torch.distributed`. Its collectives are written in C++."""

import atexit
import sys
from typing import Any

import torch.distributed as dist

from openreg._C import distributed
from openreg._compat.patching import replace
from openreg._integrations.distributed import compat


# LITERALINCLUDE START: process-group.
def _create_backend(options: Any, backend_options: object) -> Any:
    """`backend_options` tune NCCL, and are ignored."""
    from openreg._integrations.distributed import random

    random.install()
    # Built here because torch may be installed without Gloo's headers.
    gloo: Any = dist.ProcessGroupGloo(
        options.store, options.group_rank, options.group_size, timeout=options.timeout
    )
    # A rank that left at once would close its sockets while a slower one was still connecting.
    gloo.barrier().wait()
    ranks = options.global_ranks_in_group
    name = f"the group of global ranks {ranks}" if ranks else "the default group"
    return distributed.make_backend(gloo, name, options.timeout)


# LITERALINCLUDE END: process-group.


def _finish_groups() -> None:
    # The interpreter sets `last_value` when it prints an uncaught exception.
    distributed.finish_groups(hasattr(sys, "last_value"))


def register() -> None:
    dist.Backend.register_backend("occl", _create_backend, extended_api=True, devices=["openreg"])
    replace(
        "torch.distributed.distributed_c10d:ProcessGroup._register_backend",
        compat.choose_default_backends,
    )
    atexit.register(_finish_groups)  # It runs before the devices are drained.
