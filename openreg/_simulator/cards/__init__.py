"""Named cards: the GPUs that the devices can pose as. `cards.json` has each figure's source."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from openreg._C import cards

SETTING = "OPENREG_GPU"
CARDS: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("cards.json").read_bytes())


def chosen() -> dict[str, Any] | None:
    """Raises `RuntimeError` for an unknown name. Does not start the devices."""
    key = cards.chosen()
    return None if key is None else CARDS[key]


def chosen_key() -> str:
    return str(cards.chosen())


def architecture(capability: Sequence[int]) -> int:
    """A compute capability as one number, such as 89 for 8.9."""
    major, minor = capability
    return 10 * major + minor


def register() -> None:
    for key, card in CARDS.items():
        cards.define(
            key,
            card["name"],
            card.get("aliases", []),
            architecture(card["capability"]),
            card["total_memory"],
            card["multi_processor_count"],
            card["max_threads_per_multi_processor"],
        )
