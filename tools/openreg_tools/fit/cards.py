"""Answers for every listed card, from a run on one of them."""

from typing import Any

import openreg
from openreg_tools.fit.advice import judge
from openreg_tools.fit.history import History

# The features of a card that choose the kernels for each thing that a run may have used.
_FEATURES = {
    "attention": ("flash_attention", "cudnn_attention_first"),
    "bfloat16": ("bfloat16",),
    "float8": ("float8",),
}


def compare(report: dict[str, Any], history: History, kinds: list[str]) -> list[dict[str, Any]]:
    """From the smallest card to the largest. `kinds` are the keys of `_FEATURES` that were used."""
    cards = sorted(openreg.known_cards().values(), key=lambda card: card.total_memory)
    own = openreg.known_cards()[report["card"]]
    context = report["context"]
    rooms = [card.total_memory - context for card in cards]
    rows = []
    for card, replayed in zip(cards, history.reserved(history.allocations, rooms), strict=True):
        needed = max(replayed, report["peak_allocated"]) + context
        if card.total_memory >= report["needed"] and report["ran_out"] is None:
            needed = report["needed"]  # Its cache would not have been emptied any sooner.
        if card.key == own.key and card.total_memory == report["capacity"]:
            needed = report["needed"]
        differing = [
            kind
            for kind in kinds
            if any(card.has(each) != own.has(each) for each in _FEATURES[kind])
        ]
        rows.append(
            {
                "card": card.key,
                "capacity": card.total_memory,
                "needed": needed,
                "verdict": judge(card.total_memory - needed, report["uncertainty"]),
                "other_kernels": differing,
            }
        )
    return rows
