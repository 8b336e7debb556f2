"""The file that a run writes."""

import dataclasses
import json
from pathlib import Path
from typing import Any

# Raise this when the layout changes, or when a probe keeps its name and changes its meaning.
FORMAT = 1

# The `driver` of a recording of torch's own CUDA backend with no GPU, which is `simulated` too.
IDLE_DRIVER = "idle runtime"

Outcomes = dict[str, Any]  # By the probe's name.


class RecorderError(Exception):
    """A problem that is reported as a message, without a traceback."""


@dataclasses.dataclass
class Recording:
    card: str
    driver: str
    torch: str
    simulated: bool
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)  # The reason, by kind.
    outcomes: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # By kind, name.

    def title(self) -> str:
        source = "simulated" if self.simulated else f"driver {self.driver}"
        if self.driver == IDLE_DRIVER:
            source = "no GPU: torch's CUDA backend on the idle runtime"
        return f"{self.card} ({source}), torch {self.torch}"

    def save(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, **vars(self)}, allow_nan=False)
        try:
            path.write_text(text + "\n")
        except OSError as error:
            raise RecorderError(f"cannot write {path}: {error.strerror}") from None


def load(path: Path) -> Recording:
    try:
        fields = json.loads(path.read_bytes())
    except OSError as error:
        raise RecorderError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise RecorderError(f"{path} is not a recording: it is not JSON ({error})") from None
    if not isinstance(fields, dict) or "format" not in fields:
        raise RecorderError(f"{path} is not a recording: it has no format version")
    if fields["format"] != FORMAT:
        raise RecorderError(
            f"{path} has format {fields['format']!r}, but this recorder reads format {FORMAT}. "
            "Record it again with this recorder."
        )
    types = {
        "card": str,
        "driver": str,
        "torch": str,
        "simulated": bool,
        "skipped": dict,
        "outcomes": dict,
    }
    for name, expected in types.items():
        if not isinstance(fields.get(name), expected):
            raise RecorderError(f"{path} is damaged: {name!r} is missing or has the wrong type")
    for kind, outcomes in fields["outcomes"].items():
        if not isinstance(outcomes, dict):
            raise RecorderError(f"{path} is damaged: the outcomes of {kind!r} are not a table")
    return Recording(**{name: fields[name] for name in types})
