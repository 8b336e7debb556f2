"""In which respects two outcomes of one call agree, as far as they can be decided."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .undecided import MEMORY, VALUES

RUNS = "runs"  # What the first runs, the second does too.
REFUSES = "refuses"  # What the first refuses, the second does too, with the same type.
FORMS = "dtypes and shapes"
STRIDES = "strides"
WAITS = "waits"
DRAWS = "generator's offset"
KEPT = "bytes kept"
PEAK = "peak bytes"
GROWTH = "growth"  # Any difference in memory is small beside the inputs.
ASPECTS = (RUNS, REFUSES, FORMS, STRIDES, WAITS, DRAWS, KEPT, PEAK, GROWTH)

# A few blocks of the allocator, or the bookkeeping of a scan or a sort.
_FEW_BYTES = 8192
_SMALL_SHARE = 0.01


class Verdict(NamedTuple):
    aspect: str
    agrees: bool
    first: Any
    second: Any


def _same(aspect: str, first: Any, second: Any) -> Verdict:
    return Verdict(aspect, first == second, first, second)


def _error(outcome: dict[str, Any]) -> str:
    return f"{outcome['raised']}: {outcome['text']}" if "raised" in outcome else "runs"


def _waits(outcome: dict[str, Any]) -> bool:
    """torch's debug mode misses the waits inside Thrust, which the idle runtime sees as reads."""
    return outcome["waits"] or VALUES in outcome.get("undecided", ())


def verdicts(first: dict[str, Any], second: dict[str, Any]) -> Iterator[Verdict]:
    """`first` is the reference. What either could not decide is left out."""
    undecided = {*first.get("undecided", ()), *second.get("undecided", ())}
    if "raised" in first:
        if not undecided:
            agrees = first["raised"] == second.get("raised")
            yield Verdict(REFUSES, agrees, _error(first), _error(second))
        return
    if "raised" in second:
        # NVIDIA's libraries, and the check of their status, might have refused it too.
        if not undecided:
            yield Verdict(RUNS, False, _error(first), _error(second))
        return
    yield _same(WAITS, _waits(first), _waits(second))
    if VALUES in undecided:
        return
    yield Verdict(RUNS, True, "runs", "runs")
    shapes = [[form.partition(";")[0] for form in each["forms"]] for each in (first, second)]
    yield _same(FORMS, *shapes)
    if shapes[0] != shapes[1]:
        return
    yield _same(STRIDES, first["forms"], second["forms"])
    yield _same(DRAWS, first["draws"], second["draws"])
    if MEMORY in undecided:
        return
    yield _same(KEPT, first["kept"], second["kept"])
    yield _same(PEAK, first["peak"], second["peak"])
    sizes = [(each["kept"], each["peak"]) for each in (first, second)]
    difference = max(abs(a - b) for a, b in zip(*sizes, strict=True))
    allowed = max(_FEW_BYTES, _SMALL_SHARE * max(first["inputs"], first["peak"]))
    yield Verdict(GROWTH, difference <= allowed, *sizes)
