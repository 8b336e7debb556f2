"""The file of known differences.

A line that starts with `#` gives the reason for the lines that follow it, up to a blank one. Each
of those is `ASPECT, ASPECT: REGEX`. The expression must match the start of `KIND/PROBE/CALL`.
"""

import dataclasses
import re
from pathlib import Path

from .agreement import ASPECTS
from .recording import RecorderError

# "outcome" is all of a probe that is no sweep, or a sweep's probe that crashed.
_ASPECTS = (*ASPECTS, "outcome")


@dataclasses.dataclass
class Known:
    where: str
    aspects: list[str]
    pattern: re.Pattern[str]
    is_found: bool = False


def _parse(where: str, line: str) -> Known:
    listed, _, pattern = line.partition(":")
    aspects = [each.strip().lower() for each in listed.split(",")]
    if not pattern.strip() or not set(aspects) <= set(_ASPECTS):
        raise RecorderError(
            f"{where}: expected 'ASPECT: REGEX', with any of: {', '.join(_ASPECTS)}"
        )
    try:
        return Known(where, aspects, re.compile(pattern.strip()))
    except re.error as error:
        raise RecorderError(f"{where}: {error}") from None


def read(path: Path) -> list[Known]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise RecorderError(f"cannot read {path}: {error}") from None
    entries, has_reason = [], False
    for number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line.startswith("#"):
            has_reason = bool(line)
        elif has_reason:
            entries.append(_parse(f"{path}:{number}", line))
        else:
            raise RecorderError(f"{path}:{number}: a comment just above it must give the reason")
    return entries


def is_known(entries: list[Known], aspect: str, name: str) -> bool:
    matching = [each for each in entries if aspect in each.aspects and each.pattern.match(name)]
    for entry in matching:
        entry.is_found = True
    return bool(matching)


def report_unused(entries: list[Known]) -> bool:
    """Returns whether every entry has matched a difference."""
    for entry in entries:
        if not entry.is_found:
            print(f"{entry.where}: no such difference was found")
    return all(entry.is_found for entry in entries)
