"""The names of checks, `area/function[argument,...]`, and the patterns that select them."""

import difflib
import functools
import re
from dataclasses import dataclass

# In the order that a vendor works, each with its step in the porting guide.
AREAS = {
    "devices": "device",
    "memory": "allocator",
    "copies": "minimal-operators",
    "streams": "streams",
    "rng": "rng",
    "serialization": "minimal-operators",
    "device-rules": "fallback",
    "operators": "fallback",
    "autograd": "custom-operators",
    "amp": "amp",
    "profiler": "profiler",
    "compile": "compile",
    "distributed": "distributed",
}
# PyTorch's own tests, which `--torch-tests` runs in place of those: `torch/file[Class.test]`.
TORCH = "torch"
ALL_AREAS = (*AREAS, TORCH)


def module_of(area: str) -> str:
    return f"openreg_tools.check.areas.{area.replace('-', '_')}"


@dataclass(frozen=True)
class Check:
    area: str
    function: str
    arguments: tuple[str, ...]
    quick: bool
    step: str
    is_sweep: bool = False  # It takes its samples from one of torch's databases.

    @property
    def name(self) -> str:
        arguments = f"[{','.join(self.arguments)}]" if self.arguments else ""
        return f"{self.area}/{self.function}{arguments}"

    @property
    def guide(self) -> str:
        return f"docs/porting/{self.step}.md"

    @property
    def family(self) -> str:
        """The checks that are given up together."""
        return f"{self.area}/{self.function}" if self.area == TORCH else self.area

    @property
    def runs_on_ranks(self) -> bool:
        return self.area == "distributed"


@functools.cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))) + r"($|[/\[])")


def matches(pattern: str, name: str) -> bool:
    """Whether `pattern` is the area, the function or all of `name`. A `*` stands for any text."""
    return _compile(pattern).match(name) is not None


def may_match(pattern: str, start: str) -> bool:
    """Whether `pattern` could match a check of `start`, which is an area or `area/function`."""
    literal = pattern.partition("*")[0]
    if "*" in pattern and start.startswith(literal):
        return True
    return matches(pattern, start) or literal.startswith((f"{start}/", f"{start}["))


def validate(pattern: str) -> None:
    """Raises `ValueError` unless `pattern` is within some area."""
    if not any(may_match(pattern, area) for area in ALL_AREAS):
        area = pattern.partition("/")[0]
        close = difflib.get_close_matches(area.lower(), ALL_AREAS, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The areas are {', '.join(AREAS)}."
        raise ValueError(f"{area!r} is not an area. {hint}")
