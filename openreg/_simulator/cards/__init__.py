"""Named cards: the GPUs that the devices can pose as. `cards.json` has each figure's source."""

import json
from pathlib import Path
from typing import Any

from openreg._C import cards

SETTING = "OPENREG_GPU"
CARDS: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("cards.json").read_bytes())


def chosen() -> dict[str, Any] | None:
    """Raises `RuntimeError` for an unknown name. Does not start the devices."""
    key = cards.chosen()
    return None if key is None else CARDS[key]


def register() -> None:
    for key, card in CARDS.items():
        major, minor = card["capability"]
        cards.define(
            key,
            card["name"],
            card.get("aliases", []),
            10 * major + minor,
            card["total_memory"],
            card["multi_processor_count"],
            card["max_threads_per_multi_processor"],
        )
