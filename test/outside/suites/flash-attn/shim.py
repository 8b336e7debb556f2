"""Draws the sample before pytest makes the cases, since the file has half a million."""

import hashlib

import pytest

CASES = 24
CASES_OF_THE_CACHE = 200  # Most of its combinations skip themselves.
MOST_TOKENS = 512


def choices_of(mark):
    """Each is a dictionary from names to values."""
    names = mark.args[0].split(",")
    rows = [value if len(names) > 1 else (value,) for value in mark.args[1]]
    if names[0] in ("seqlen", "seqlen_q"):
        rows = [row for row in rows if max(row) <= MOST_TOKENS]
    return [dict(zip(names, row, strict=True)) for row in rows]


def draw(choices, *key):
    """By a hash, so that every Python draws alike."""
    return choices[int(hashlib.sha256(repr(key).encode()).hexdigest(), 16) % len(choices)]


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    definition, name = metafunc.definition, metafunc.function.__name__
    marks = [mark for mark in definition.own_markers if mark.name == "parametrize"]
    definition.own_markers[:] = [mark for mark in definition.own_markers if mark not in marks]
    cases = {}
    for number in range(CASES_OF_THE_CACHE if name == "test_flash_attn_kvcache" else CASES):
        case = {}
        for mark in marks:
            case |= draw(choices_of(mark), name, number, mark.args[0])
        cases["-".join(map(str, case.values()))] = case
    values = [tuple(case.values()) for case in cases.values()]
    metafunc.parametrize(list(case), values, ids=list(cases))
