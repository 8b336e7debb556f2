"""What the processes of one dry run have left behind."""

import dataclasses
import json
from pathlib import Path
from typing import Any

USES = ("parameters", "gradients", "optimizer_state", "activations", "temporaries")


@dataclasses.dataclass
class Process:
    """`openreg/_simulator/fit/run.py` writes these. The defaults are for one that was killed."""

    id: int
    stopped: str = "one of its processes was ended early"
    is_cut_short: bool = True
    failure: str | None = None
    steps: int = 0
    unused_optimizers: int = 0
    devices: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    guesses: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    expandable_slack: int | None = None
    has_skipped_collectives: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)
    lifetime: tuple[float, float] = (0, float("inf"))
    visible_devices: str | None = None
    has_recovered: bool = True  # From the last shortage that was raised.
    has_offloaded: bool = False  # Whether a device map found no room for some weights.
    ran_out: dict[str, Any] | None = None  # The first shortage that was overdrawn.
    ran_out_module: int = 0
    timeline: dict[str, Any] = dataclasses.field(default_factory=dict)
    raised: int = 0


@dataclasses.dataclass
class Run:
    script: int  # Its first process.
    status: int | None  # None if the dry run stopped it.
    processes: list[Process]
    sandbox_note: str | None
    skipped_download: int = 0  # The bytes of the Hub's weights that were left out.


def read(folder: Path) -> list[Process]:
    ids = {int(path.stem) for path in folder.iterdir() if path.suffix in (".json", ".journal")}
    return [_read_process(folder, each) for each in sorted(ids)]


def reserved_so_far(folder: Path) -> int:
    """The highest peak of any device, while the processes are still writing."""
    texts = (path.read_text().rpartition("\n")[0] for path in folder.glob("*.journal"))
    lines = (line.split() for text in texts for line in text.splitlines())
    return max((int(words[-1]) for words in lines if words[0] == "peak"), default=0)


def _read_process(folder: Path, id: int) -> Process:
    findings, journal = folder / f"{id}.json", folder / f"{id}.journal"
    process = Process(id, **(json.loads(findings.read_bytes()) if findings.exists() else {}))
    lines = journal.read_text().splitlines() if journal.exists() else []
    for word, *rest in map(str.split, lines):  # Journal.h has the format.
        if word == "raised":
            process.raised += 1
        elif word == "peak":
            _raise_peak(process, *map(int, rest))
        elif not any(each["kind"] == "unbounded" for each in process.guesses):
            guess = {"line": f"process {id}", "operator": rest[0], "kind": "unbounded", "count": 1}
            process.guesses.append(guess)
    return process


def _raise_peak(process: Process, index: int, allocated: int, reserved: int) -> None:
    device = next((each for each in process.devices if each["index"] == index), None)
    if device is None:
        device = {"index": index, "peak_reserved": 0, "uses": dict.fromkeys(USES, 0), "lines": []}
        process.devices.append(device)
    if reserved > device["peak_reserved"]:
        device.pop("allocations", None)  # They end before this peak.
        device.update(peak_allocated=allocated, peak_reserved=reserved)
