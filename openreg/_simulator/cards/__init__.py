"""The device's profile, and the cards that it can pose as. See Note [Cards]."""

import json
from pathlib import Path
from typing import Any

import openreg
from openreg._C import cards as _cards
from openreg._C.cards import Card, DeviceProfile, Level
from openreg._device_module._utils import publish

CARD_SETTING = "OPENREG_GPU"


def device_profile() -> DeviceProfile:
    """Which GPU the device is now: its `level`, its `card` if one is named, and `card_or_default`.

    It does not start the devices. It raises `RuntimeError` if `OPENREG_GPU` names no card.
    """
    _cards.check_choice()
    return _cards.profile()


def known_cards() -> dict[str, Card]:
    """The cards that `OPENREG_GPU` can name, by their keys, such as "a100"."""
    return {card.key: card for card in _cards.all()}


def card() -> Card:
    """The card whose capability and limits CUDA mode reports."""
    return device_profile().card_or_default


def is_cuda_mode() -> bool:
    return _cards.profile().level >= Level.CUDA


def cited_figures() -> dict[str, dict[str, Any]]:
    """The cards as `cards.json` has them, with each figure's source."""
    table = json.loads(Path(__file__).with_name("cards.json").read_bytes())
    return dict(table["cards"])


def register() -> None:
    publish(openreg, device_profile, known_cards, Level)
