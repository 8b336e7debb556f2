"""Reads tools/parts.json, and chooses the entries that a new backend gets.

docs/new-backend.md describes the keys of an entry.
"""

import difflib
import json
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

FILE = "tools/parts.json"
CORE = "core"


class Refusal(Exception):
    """The name, a part or the folder will not do. Nothing has been changed."""


@dataclass(frozen=True)
class Part:
    summary: str
    paths: list[str]
    needs: list[str] | None = None
    serves: list[str] | None = None
    simulator: bool = False
    kit: bool = True


Parts = dict[str, Part]


def parse(text: str) -> Parts:
    return {name: Part(**entry) for name, entry in json.loads(text).items()}


def dump(parts: Parts) -> str:
    """As JSON, with only the keys that a new backend has a use for."""
    entries = []
    for name, part in parts.items():
        rows = [f'"summary": {json.dumps(part.summary)}']
        if part.needs is not None:
            rows.append(f'"needs": {json.dumps(part.needs)}')
        paths = textwrap.wrap(json.dumps(part.paths), 84, break_on_hyphens=False)
        rows.append('"paths": ' + "\n              ".join(paths))
        entries.append(f'  "{name}": {{\n    ' + ",\n    ".join(rows) + "\n  }")
    return "{\n" + ",\n".join(entries) + "\n}\n"


def owner(parts: Parts, path: str) -> str | None:
    """The entry with the longest path that is `path` or a folder above it."""
    owners = {each: name for name, part in parts.items() for each in part.paths}
    file = PurePosixPath(path)
    return next((owners[str(each)] for each in (file, *file.parents) if str(each) in owners), None)


def offered(parts: Parts) -> Parts:
    """The entries of the default kit."""
    return {name: part for name, part in parts.items() if part.kit and not part.simulator}


def optional(parts: Parts) -> Parts:
    """The entries that a vendor asks for by name. The others come by themselves."""
    return {
        name: part
        for name, part in offered(parts).items()
        if name != CORE and (part.needs is not None or not part.serves)
    }


def choose(parts: Parts, requests: Iterable[str]) -> Parts:
    """The core, the parts in `requests`, as a user typed them, and all that those bring."""
    chosen: set[str] = set()
    pending = {CORE, *(name for request in requests for name in _spell(parts, request))}
    while pending:
        part = parts[name := pending.pop()]
        chosen.add(name)
        places = {str(above) for path in part.paths for above in PurePosixPath(path, "*").parents}
        servers = {name for name, each in parts.items() if places & set(each.serves or ())}
        pending |= {*(part.needs or ()), *servers} - chosen
    return {name: part for name, part in parts.items() if name in chosen}


def _spell(parts: Parts, request: str) -> list[str]:
    """The names in a list that commas or spaces separate. A name may have spaces or hyphens."""
    names: list[str] = []
    for item in request.lower().replace("-", "_").split(","):
        words = item.split()
        names += words if set(words) <= set(parts) else [re.sub(r"[\s_]+", "_", item.strip())]
    choices = list(optional(parts))
    for name in names:
        if name in parts and parts[name].simulator:
            raise Refusal(f"{name!r} is part of openreg's simulator, which no new backend gets")
        if name not in offered(parts):
            nearest = difflib.get_close_matches(name, choices, n=1)
            hint = f"The nearest is {nearest[0]!r}" if nearest else f"Try {', '.join(choices)}"
            raise Refusal(f"there is no part called {name!r}. {hint}")
    return names
