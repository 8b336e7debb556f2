"""`occl`, the device's backend for `torch.distributed`. Its collectives are written in C++."""

import atexit
import sys
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from openreg._C import distributed
from openreg._compat.patching import replace
from openreg._integrations.distributed import compat


# LITERALINCLUDE START: process-group.
def connect(store: Any, rank: int, members: list[int], timeout: timedelta) -> Any:
    """The backend of a group of the global ranks `members`. `split_group` calls this too."""
    # Built here because torch may be installed without Gloo's headers.
    gloo: Any = dist.ProcessGroupGloo(store, rank, len(members), timeout=timeout)
    # A rank that left at once would close its sockets while a slower one was still connecting.
    gloo.barrier().wait()
    name = f"the group of global ranks {members}" if dist.is_initialized() else "the default group"
    return distributed.make_backend(gloo, name, members, timeout)


def _create_backend(options: Any, backend_options: object) -> Any:
    """`backend_options` tune NCCL, and are ignored."""
    from openreg._integrations.distributed import random

    random.install()
    members = options.global_ranks_in_group or list(range(options.group_size))
    return connect(options.store, options.group_rank, members, options.timeout)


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
    replace("torch.distributed.distributed_c10d:_get_split_source", compat.never_occl)
    atexit.register(_finish_groups)  # It runs before the devices are drained.
