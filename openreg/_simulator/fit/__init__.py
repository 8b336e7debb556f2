"""The dry run of `openreg fit`, in the script's processes. See Note [Dry runs].

The command describes the run in a variable, which child processes inherit, so that none of them
computes. Each that uses a device leaves its findings in a folder.
"""

import dataclasses
import importlib
import json
import os

from openreg._C import fit

DRY_RUN_SETTING = "_OPENREG_DRY_RUN"


@dataclasses.dataclass(frozen=True)
class DryRunRequest:
    folder: str
    supervisor: int  # The process that ends the whole run when it gets SIGUSR1.
    context_size: int
    steps: int | None
    raises: int | None  # See Note [Running out in a dry run].
    may_offload: bool  # See `placement`.
    draws: bool  # Whether each process leaves a plot of its memory in the folder.

    def encode(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def replay_allocations(
    lifetimes: list[tuple[float, float, int, int]], limits: list[int]
) -> list[int]:
    """The allocator's reserved peak under each limit, for starts, ends, sizes and streams."""
    return fit.replay(lifetimes, limits)


def register() -> None:
    """A dry run changes CUDA mode, and so starts later."""


def start_if_requested() -> None:
    if text := os.environ.get(DRY_RUN_SETTING):
        importlib.import_module(f"{__name__}.run").DryRun(DryRunRequest(**json.loads(text))).start()
