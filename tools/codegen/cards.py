"""Turns cards.json into C++. See Note [Cards].

`python -m codegen.cards FOLDER` writes `Features.h` and `Cards.inc`.
"""

import dataclasses
import functools
import json
import re
import sys
from pathlib import Path
from typing import Any

TABLE = Path(__file__).parents[2] / "openreg" / "_simulator" / "cards" / "cards.json"

Capability = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Feature:
    name: str
    means: str
    ranges: list[tuple[Capability, Capability]]  # Both ends belong to a range.

    @property
    def enumerator(self) -> str:
        return self.name.title().replace("_", "")

    def is_in(self, capability: Capability) -> bool:
        return any(first <= capability <= last for first, last in self.ranges)


def _range(text: str) -> tuple[Capability, Capability]:
    match = re.fullmatch(r"(\d+)\.(\d)(?:(\+)|-(\d+)\.(\d))?", text)
    if not match:
        raise ValueError(f"'{text}' is not a capability or a range, such as 9.0, 8.0+ or 8.6-8.9")
    first = int(match[1]), int(match[2])
    if match[3]:
        return first, (sys.maxsize, 0)
    return first, ((int(match[4]), int(match[5])) if match[4] else first)


@functools.cache
def table() -> dict[str, Any]:
    contents: dict[str, Any] = json.loads(TABLE.read_bytes())
    return contents


def features() -> dict[str, Feature]:
    found = {}
    for name, entry in table()["features"].items():
        if set(entry) != {"capabilities", "means"} or not isinstance(entry["capabilities"], list):
            raise ValueError(f"the feature '{name}' needs a list of `capabilities`, and `means`")
        found[name] = Feature(name, entry["means"], list(map(_range, entry["capabilities"])))
    return found


def header() -> str:
    enumerators = "".join(f"  {f.enumerator}, ///< {f.means}\n" for f in features().values())
    return (
        "#pragma once\n#include <cstdint>\nnamespace openreg {\n"
        f"enum class Feature : std::uint8_t {{\n{enumerators}}};\n}}\n"
    )


def _member(figure: str) -> str:
    """`L2_cache_size` gives `l2CacheSize`."""
    first, *rest = figure.lower().split("_")
    return first + "".join(map(str.title, rest))


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"{{{', '.join(map(_literal, value))}}}"
    return json.dumps(value)


def _card(key: str, figures: dict[str, Any]) -> str:
    major, minor = figures["capability"]
    own = [f"Feature::{f.enumerator}" for f in features().values() if f.is_in((major, minor))]
    lines = ["Card& card = cards.emplace_back();", f"card.key = {_literal(key)};"]
    for figure, value in figures.items():
        if figure != "sources":
            lines.append(f"card.{_member(figure)} = {_literal(value)};")
    lines.append(f"card.features = {{{', '.join(own)}}};")
    return "  {\n" + "".join(f"    {line}\n" for line in lines) + "  }\n"


def source() -> str:
    cards = table()["cards"]
    facts = []
    for feature in features().values():
        (major, minor), _ = min(feature.ranges)
        facts.append(f'  {{"{feature.name}", {{{major}, {minor}}}}},\n')
    return (
        f"constexpr size_t kDefaultCard = {list(cards).index(table()['default'])};\n"
        f"constexpr std::array<FeatureFacts, {len(facts)}> kFeatures{{{{\n{''.join(facts)}}}}};\n"
        "std::vector<Card> makeCards() {\n  std::vector<Card> cards;\n"
        + "".join(_card(key, figures) for key, figures in cards.items())
        + "  return cards;\n}\n"
    )


if __name__ == "__main__":
    try:
        Path(sys.argv[1], "Features.h").write_text(header(), encoding="utf-8")
        Path(sys.argv[1], "Cards.inc").write_text(source(), encoding="utf-8")
    except ValueError as error:
        sys.exit(f"{TABLE}: error: {error}")
