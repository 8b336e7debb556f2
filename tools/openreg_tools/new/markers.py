"""Drops the lines of a kept file that a new backend does not get.

Two comments on lines of their own, `SIMULATOR ONLY BEGIN` and `SIMULATOR ONLY END`, drop themselves
and what lies between. The comments by which the docs quote the sources go too.
"""

import functools
import re

_WORDS = "SIMULATOR ONLY"
_EDGE = re.compile(rf"\s*(?:#|//|<!--) {_WORDS} (BEGIN|END)(?: -->)?")
_QUOTATION = re.compile(r"\s*(?:#|//+) ?LITERALINCLUDE\b.*")


class MarkerError(Exception):
    pass


def strip(path: str, text: str) -> str:
    """`path` is for error messages."""
    kept = [""]  # The runs of lines between those that are dropped.
    opened = 0  # The line of the BEGIN that is in force.
    for number, line in enumerate(text.split("\n"), start=1):
        if _WORDS in line:
            edge, expected = _EDGE.fullmatch(line), "END" if opened else "BEGIN"
            if not edge or edge[1] != expected:
                raise MarkerError(f"{path}:{number}: expected the comment {_WORDS} {expected}")
            opened = 0 if opened else number
        if opened or _WORDS in line or _QUOTATION.fullmatch(line):
            kept.append("")
        else:
            kept[-1] += f"{line}\n"
    if opened:
        raise MarkerError(f"{path}:{opened}: this {_WORDS} BEGIN has no partner")
    # Of the blank lines on both sides of a cut, the longer run stays.
    return re.sub(r"\A\n+|(?<=\n)\n+\Z", "", functools.reduce(_join, kept))


def _join(above: str, below: str) -> str:
    blanks = len(below) - len(below.lstrip("\n"))
    return re.sub(rf"(?<=\n)\n{{0,{blanks}}}\Z", "", above) + below
