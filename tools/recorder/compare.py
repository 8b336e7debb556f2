"""The differences between two recordings."""

import json
import math
from collections.abc import Iterator
from typing import Any

from .recording import RecorderError, Recording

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


def compare(first: Recording, second: Recording, only: list[str], any_card: bool) -> int:
    """Prints a report, and returns the number of probes that differ."""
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

    total = differing = 0
    for kind in only or shared:
        left, right = first.outcomes[kind], second.outcomes[kind]
        for name in left | right:
            total += 1
            if found := list(differences(left.get(name, ABSENT), right.get(name, ABSENT))):
                differing += 1
                print(f"\n{kind}: {name}")
            for where, a, b in found:
                print(f"  {where or 'outcome'}")
                print(f"    first:  {json.dumps(a)}\n    second: {json.dumps(b)}")
    print(f"\n{differing} of {total} probes differ")
    return differing
