"""The differences between two recordings."""

import dataclasses
import json
import math
from collections.abc import Iterator
from typing import Any

from .call_report import CallReport
from .expected import Known, is_known
from .recording import Outcomes, RecorderError, Recording
from .sweeps import SWEEPS

ABSENT = "<absent>"


def differences(first: Any, second: Any, where: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yields each place at which two outcomes disagree, with what each has there."""
    if _is_estimate(first) and _is_estimate(second):
        if abs(first["about"] - second["about"]) > min(first["within"], second["within"]):
            yield where, first, second
    elif isinstance(first, dict) and isinstance(second, dict) and first.keys() & second.keys():
        for key in first | second:
            inner = f"{where}.{key}" if where else key
            yield from differences(first.get(key, ABSENT), second.get(key, ABSENT), inner)
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        if any(any(differences(a, b)) for a, b in zip(first, second, strict=True)):
            yield where, first, second
    elif isinstance(first, float) and isinstance(second, float):
        if not math.isclose(first, second, rel_tol=1e-4, abs_tol=1e-5):
            yield where, first, second
    elif type(first) is not type(second) or first != second:
        yield where, first, second


def _is_estimate(outcome: Any) -> bool:
    return isinstance(outcome, dict) and all(
        isinstance(outcome.get(key), float) for key in ("about", "within")
    )


@dataclasses.dataclass
class Tally:
    total: int = 0
    differing: int = 0
    known: int = 0
    undecided: int = 0


def _compare_probes(
    kind: str, first: Outcomes, second: Outcomes, known: list[Known], tally: Tally
) -> None:
    for name in first | second:
        left, right = first.get(name, ABSENT), second.get(name, ABSENT)
        if any(isinstance(each, dict) and "undecided" in each for each in (left, right)):
            tally.undecided += 1
            continue
        tally.total += 1
        found = list(differences(left, right))
        if found and is_known(known, "outcome", f"{kind}/{name}"):
            tally.known += 1
        elif found:
            tally.differing += 1
            print(f"\n{kind}: {name}")
            for where, a, b in found:
                print(f"  {where or 'outcome'}")
                print(f"    first:  {json.dumps(a)}\n    second: {json.dumps(b)}")


def compare(
    first: Recording, second: Recording, only: list[str], any_card: bool, known: list[Known]
) -> bool:
    """Prints a report, and returns whether every difference is known."""
    if first.card != second.card and not any_card:
        raise RecorderError(
            f"the recordings are of different cards, {first.card!r} and {second.card!r}. "
            "Pass --any-card to compare them anyway."
        )
    shared = [kind for kind in first.outcomes if kind in second.outcomes]
    if missing := [kind for kind in only if kind not in shared]:
        raise RecorderError(f"not in both recordings: {', '.join(missing)}")
    if not shared:
        raise RecorderError("the recordings have no kind of probe in common")

    print(f"first:  {first.title()}\nsecond: {second.title()}")
    if first.torch.partition("+")[0] != second.torch.partition("+")[0]:
        print("note: the versions of torch differ, which may explain some differences")
    skipped = first.skipped | second.skipped
    for kind in [] if only else first.outcomes | second.outcomes | skipped:
        if kind not in shared:
            print(f"note: {kind} is not compared: {skipped.get(kind, 'only one recording has it')}")

    probes, calls = Tally(), CallReport(known)
    for kind in only or shared:
        if kind in SWEEPS:
            calls.add(kind, first.outcomes[kind], second.outcomes[kind])
        else:
            _compare_probes(kind, first.outcomes[kind], second.outcomes[kind], known, probes)
    if probes.total or probes.undecided:
        print(f"\n{probes.differing} of {probes.total} probes differ", end="")
        print(f", apart from {probes.known} known differences" if probes.known else "", end="")
        print(f". {probes.undecided} more are undecided" if probes.undecided else "")
    return calls.print() and probes.differing == 0
