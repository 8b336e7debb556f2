"""The core's interfaces stay small, and Note [Handlers] says which calls it can do without."""

import re
from pathlib import Path

import pytest

CSRC = Path(__file__).parents[2] / "csrc"
NOTE = (CSRC / "runtime/handlers/HandlerList.h").read_text().partition("#pragma once")[0]
SOURCES = {path: path.read_text() for path in CSRC.rglob("*") if path.suffix in (".h", ".cpp")}
BACKEND = "".join(text for path, text in SOURCES.items() if "simulator" not in path.parts)
HEADERS = {
    name: text
    for text in SOURCES.values()
    for name in re.findall(r"extern constinit HandlerList<(\w+)>", text)
}


def methods(interface):
    return re.findall(r"virtual [\w:]+ (\w+)\(", HEADERS[interface])


def test_the_note_has_every_interface():
    assert sorted(re.findall(r"(?m)^///   (\w+(?:Handler|Observer)) ", NOTE)) == sorted(HEADERS)
    assert len(HEADERS) > 1


@pytest.mark.parametrize("interface", HEADERS)
def test_an_interface_has_at_most_a_dozen_methods(interface):
    assert 1 <= len(methods(interface)) <= 12


@pytest.mark.parametrize("interface", HEADERS)
def test_the_note_names_the_methods_that_only_the_simulator_implements(interface):
    row = re.search(rf"(?m)^///   {interface} .*(\n/// {{10}}.*)*", NOTE)[0]
    named = {name for name in methods(interface) if name in row or "everything" in row}
    unused = {
        name
        for name in methods(interface)
        if not re.search(rf"\b{name}\([^)]*\) override", BACKEND)
    }
    assert named == unused
