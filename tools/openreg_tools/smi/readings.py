"""What `nvidia-smi` reports: `pynvml`'s figures, and the memory of each process of the run."""

import array
import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BOARD_SETTING = "_OPENREG_USAGE_BOARD"  # `UsageBoard.cpp` has the format.
_MACHINE_SETTING = "_OPENREG_MACHINE"
_DECIDING_SETTINGS = ("OPENREG_GPU", "OPENREG_DEVICE_COUNT", "OPENREG_MEMORY")


@dataclass(frozen=True)
class Process:
    id: int
    name: str
    used: int


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    processes: list[Process]
    # The same for every GPU of the machine.
    count: int
    name: str
    capacity: int
    capability: list[int]
    megahertz: int
    celsius: int
    milliwatts: int
    driver: str
    cuda: str

    @property
    def used(self) -> int:
        """Processes do not really share a capacity, and so may add up to more."""
        return min(self.capacity, sum(each.used for each in self.processes))

    @property
    def bus_id(self) -> str:
        return f"00000000:{self.index + 1:02X}:00.0"


def _settings() -> list[str | None]:
    return [os.environ.get(name) for name in _DECIDING_SETTINGS]


def remember_machine() -> None:
    """Starts the devices, and leaves their description in the environment."""
    from openreg.tooling.programs import describe_machine

    os.environ[_MACHINE_SETTING] = json.dumps([_settings(), describe_machine()])


def _machine() -> dict[str, Any]:
    settings, _ = json.loads(os.environ.get(_MACHINE_SETTING, "[null, null]"))
    if settings != _settings():
        for name in ("_OPENREG_DRY_RUN", "CUDA_VISIBLE_DEVICES"):  # They are the program's.
            os.environ.pop(name, None)
        remember_machine()
    return dict(json.loads(os.environ[_MACHINE_SETTING])[1])


def _boards() -> dict[int, list[int]]:
    """By process, the bytes that it holds on each device."""
    target = f"/memfd:{os.environ.get(BOARD_SETTING)} (deleted)"
    found = {}
    for process in filter(str.isdecimal, os.listdir("/proc")):
        files = []
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            files = list(Path("/proc", process, "fd").iterdir())
        for file in files:
            with contextlib.suppress(OSError, ValueError):
                if os.readlink(file) == target:
                    owner, *used = array.array("q", file.read_bytes())
                    if owner == int(process):  # A forked child has its parent's.
                        found[owner] = used
    return found


def _name_of(process: int) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes().partition(b"\0")[0])
    except OSError:
        return "[Not Found]"


def read_gpus() -> list[Gpu]:
    machine, boards = _machine(), _boards()
    uuids = machine.pop("uuids")
    gpus = []
    for index, uuid in enumerate(uuids):
        processes = [
            Process(process, _name_of(process), used[index])
            for process, used in sorted(boards.items())
            if index < len(used) and used[index] > 0
        ]
        gpus.append(Gpu(index, uuid, processes, len(uuids), **machine))
    return gpus
