"""The line of the program behind an operator, even one that autograd calls."""

import functools
import site
import sys
import sysconfig
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

_HIDDEN = (
    f"{Path(torch.__file__).parent}/",
    f"{Path(__file__).parents[1]}/",
    "<frozen ",
    "<string>",
)
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_NODES_REMEMBERED = 2**17


class Place(NamedTuple):
    line: str | None  # The innermost in the user's own files.
    library_line: str | None  # The innermost below that in an installed package other than torch.
    node: str | None = None  # Of autograd. The lines are then those of its forward call.


@functools.cache
def _owner(file: str) -> str:
    if file.startswith(_HIDDEN):
        return "hidden"
    return "library" if file.startswith(_INSTALLED) else "user"


@functools.lru_cache(maxsize=2**14)
def _place(user: tuple[str, int] | None, library: tuple[str, int] | None) -> Place:
    return Place(*(each and f"{each[0]}:{each[1]}" for each in (user, library)))


def _place_of(frame: FrameType | None) -> Place:
    library = None
    while frame is not None:
        owner = _owner(file := frame.f_code.co_filename)
        if owner == "user":
            return _place((file, frame.f_lineno), library)
        if owner == "library" and library is None:
            library = file, frame.f_lineno
        frame = frame.f_back
    return _place(None, library)


class Places:
    def __init__(self) -> None:
        self._latest = -1
        self._of_nodes: list[Place | None] = [None] * _NODES_REMEMBERED  # A ring.

    def note(self) -> None:
        """Call it in every operator. Autograd has made and numbered its node by then."""
        number = torch._C._autograd._get_sequence_nr() - 1
        if number != self._latest and torch._C._current_autograd_node() is None:
            place = _place_of(sys._getframe(1))
            for each in range(max(self._latest + 1, number - 8), number + 1):
                self._of_nodes[each % _NODES_REMEMBERED] = place
            self._latest = number

    def current(self) -> Place:
        here, node = _place_of(sys._getframe(1)), torch._C._current_autograd_node()
        if node is None:
            return here
        is_recent = 0 <= self._latest - node._sequence_nr() < _NODES_REMEMBERED
        forward = self._of_nodes[node._sequence_nr() % _NODES_REMEMBERED] if is_recent else None
        return (forward or here)._replace(node=node.name())
