"""Fills in the files of `templates/`, which say what the new project is.

A line that starts with `?PART ` is written only with that part, and one with `?!PART ` only without
it. Between two `@`, a word such as `openreg` is renamed; elsewhere it still means openreg.
`@folders@` becomes a table's rows for the parts, and `@ports:STEP@` the list of that step's tags.
"""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path

from openreg_tools.new import names, parts

# A tag's text runs to the end of its paragraph.
_TAG = re.compile(r"(#|//+) PORT\((\w+)\): (.+(?:\n *\1 (?!PORT\().+)*)")


def fill(template: str, name: str, chosen: parts.Parts, files: Mapping[str, str]) -> str:
    """`files` are the backend's other files, which are already renamed."""

    def line(match: re.Match[str]) -> str:
        return match[3] if (match[2] in chosen) != bool(match[1]) else ""

    def field(match: re.Match[str]) -> str:
        if match[1] == "folders":
            rows = parts.optional(chosen).values()
            folders = "".join(f"| `{part.paths[0]}/` | {part.summary}. |\n" for part in rows)
            return names.rename(folders, name)
        if match[1].startswith("ports:"):
            return _list_tags(match[1].removeprefix("ports:"), files)
        return names.rename(match[1], name) + match[2]

    text = (Path(__file__).with_name("templates") / template).read_text(encoding="utf-8")
    text = re.sub(r"(?m)^\?(!?)(\w+) ?(.*\n)", line, text)
    return re.sub(r"@([\w:]+)@(\n?)", field, text)


def _list_tags(step: str, files: Mapping[str, str]) -> str:
    items = ""
    for path in sorted(path for path in files if not path.endswith(".md")):
        for comment, tagged, text in _TAG.findall(files[path]):
            if tagged == step:
                item = f"- `{path}`: " + re.sub(rf"\n *{comment} +", " ", text)
                items += textwrap.fill(item, 100, subsequent_indent="  ", break_on_hyphens=False)
                items += "\n"
    return items and f"\n{items}"
