"""Drops the lines of a kept file that a new backend does not get.

A comment that is just `SIMULATOR ONLY`, after code, drops that line. Comments on lines of their
own, `SIMULATOR ONLY BEGIN` and `SIMULATOR ONLY END`, drop themselves and what lies between. The
comments by which the docs quote the sources go too.
"""

import re

_WORDS = "SIMULATOR ONLY"
_EDGE = re.compile(rf"\s*(?:#|//|<!--) {_WORDS} (BEGIN|END)(?: -->)?")
_ONE_LINE = re.compile(rf"\s*\S.* (?:#|//) {_WORDS}")
_QUOTATION = re.compile(r"\s*(?:#|//+) ?LITERALINCLUDE\b.*")


class MarkerError(Exception):
    pass


def strip(path: str, text: str) -> str:
    """`path` is for error messages."""
    kept: list[str] = []
    opened = 0  # The line of the BEGIN that is in force.
    gap = 0  # How many blank lines must come before the next one that is kept.
    blanks = 0  # How many there have been since the last that was not blank.
    for number, line in enumerate(text.split("\n"), start=1):
        if edge := _EDGE.fullmatch(line):
            if edge[1] != ("END" if opened else "BEGIN"):
                raise MarkerError(f"{path}:{number}: this {_WORDS} {edge[1]} has no partner")
            opened = 0 if opened else number
        elif _WORDS in line and not _ONE_LINE.fullmatch(line):
            raise MarkerError(f"{path}:{number}: this is no form of the {_WORDS} marker")
        elif opened:
            continue
        elif not line:
            blanks += 1
            gap = max(gap, blanks)
            continue
        elif _WORDS not in line and not _QUOTATION.fullmatch(line):
            kept += [""] * gap * bool(kept) + [line]
            gap = 0
        blanks = 0
    if opened:
        raise MarkerError(f"{path}:{opened}: this {_WORDS} BEGIN has no partner")
    return "".join(f"{line}\n" for line in kept)
