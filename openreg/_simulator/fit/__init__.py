"""The dry run of `openreg fit`, in the script's process. See Note [Dry runs].

The command describes the run in a variable, which child processes inherit, so that none of them
computes or saves. Each that uses a device leaves its findings in a folder.
"""

import dataclasses
import importlib
import json
import os

REQUESTED = "_OPENREG_DRY_RUN"
# Each device's real capacity. Nothing touches it, and eight such still fit in the address space.
UNLIMITED = 2**42


@dataclasses.dataclass(frozen=True)
class Request:
    folder: str
    capacity: int  # The card's.
    room: int  # What the context leaves of it.
    steps: int | None

    def encode(self) -> str:
        return json.dumps(dataclasses.asdict(self))


def register() -> None:
    """A dry run changes CUDA mode, and so starts later."""


def start_if_requested() -> None:
    if text := os.environ.get(REQUESTED):
        importlib.import_module(f"{__name__}.run").DryRun(Request(**json.loads(text))).start()
