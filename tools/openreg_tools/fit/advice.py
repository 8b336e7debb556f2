"""Chooses the changes that would help a script that does not fit, and estimates each."""

import bisect
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from openreg_tools.fit import changes
from openreg_tools.fit.changes import Allocations
from openreg_tools.fit.history import History, peak

# A change that saves less than this share of the peak is not worth making.
_LEAST_SHARE = 0.02
_RANKS = (2, 4, 8, 16, 32, 64, 128, 256, 512)
_RANKS_OF_A_HOST = 8


@dataclasses.dataclass(frozen=True)
class Change:
    name: str
    text: str
    apply: Callable[[Allocations], Allocations]
    value: int | None = None


@dataclasses.dataclass(frozen=True)
class Card:
    room: int  # Its memory, less CUDA's context.
    context: int
    uncertainty: int
    collective_buffers: int  # What a job of several ranks adds to the uncertainty.


_EXPANDABLE = Change(
    "expandable_segments", "PYTORCH_ALLOC_CONF=expandable_segments:True", lambda each: each
)
# In the order in which they are applied. A chunk does not shrink with the batch.
_ORDER = ("chunked_loss", "checkpointing", "batch", "8bit_optimizer", "sharding", _EXPANDABLE.name)


def _rewrites(history: History) -> list[Change]:
    loss = f"a loss computed {changes.CHUNK_ROWS} tokens at a time"
    layers = history.blocks or history.graphs
    possible = [
        ("chunked_loss", loss, changes.chunked_loss, history.heads),
        ("checkpointing", "activation checkpointing", changes.checkpointing, layers),
        ("8bit_optimizer", "an 8-bit optimizer", changes.optimizer_in_8_bits, history.steps),
    ]
    return [
        Change(name, text, functools.partial(function, history))
        for name, text, function, events in possible
        if events and not (name == "8bit_optimizer" and history.ranks > 1)
    ]


def _batches(history: History) -> list[Change]:
    """Each is half of the one before."""
    old = history.batch
    return [
        Change(
            "batch",
            f"a batch of {size} in place of {old}",
            functools.partial(changes.smaller_batch, history, batch=size),
            size,
        )
        for size in (old >> shift for shift in range(1, old.bit_length()))
    ]


def _shardings(history: History) -> list[Change]:
    if not (history.backwards and any(each.block for each in history.modules)):
        return []
    function = changes.more_shards if history.ranks > 1 else changes.sharding
    return [
        Change(
            "sharding",
            f"sharding over {ranks} cards, with FSDP",
            functools.partial(function, history, ranks=ranks),
            ranks,
        )
        for ranks in _RANKS
        if ranks > history.ranks
    ]


class Adviser:
    def __init__(self, history: History, card: Card, allocated: int, reserved: int) -> None:
        """`allocated` and `reserved` are the run's peaks."""
        self._history, self._card = history, card
        self._allocated, self._reserved = allocated, reserved
        # The history has the sizes that were asked for, which the allocator rounds up.
        self._rounding = allocated - peak(history.allocations)
        self._batches, self._rewrites = _batches(history), _rewrites(history)
        self._shardings = _shardings(history)
        self._estimates: dict[tuple[Change, ...], dict[str, Any]] = {}

    def advise(self) -> list[dict[str, Any]]:
        """Each change that helps alone, the best first, and then a set if it takes several."""
        one_card = [*self._rewrites, *self._first_to_fit(self._batches), *self._settings()]
        sharding = self._first_to_fit(self._shardings)
        if sharding and not self._fits(*sharding):
            on_one_host = [each for each in self._shardings if each.value == _RANKS_OF_A_HOST]
            sharding = on_one_host or self._shardings[:1]
        found = [self._estimate(each) for each in [*one_card, *sharding]]
        found = [each for each in found if each["saves"] >= _LEAST_SHARE * self._allocated]
        found.sort(key=lambda each: each["needed"])
        if not any(self._fits(each) for each in one_card):
            together = self._combine()
            if len(together) > 1:
                found.append(self._estimate(*together))
        return found

    def _settings(self) -> list[Change]:
        return [] if self._history.is_expandable else [_EXPANDABLE]

    def _first_to_fit(self, ladder: list[Change], *others: Change) -> list[Change]:
        """That one step, or the last if none fits. Each step saves more than the one before."""
        index = bisect.bisect_left(ladder, True, key=lambda each: self._fits(each, *others))
        return ladder[index : index + 1] or ladder[-1:]

    def _combine(self) -> list[Change]:
        """A set that fits and needs all of its changes, on one card if that can be done."""
        chosen = [*self._batches[-1:], *reversed(self._rewrites), *self._settings()]
        if not self._fits(*chosen):
            # The 8-bit optimizers of bitsandbytes do not take FSDP's shards.
            chosen = [each for each in chosen if each.name != "8bit_optimizer"]
            chosen += self._first_to_fit(self._shardings, *chosen)
        if not self._fits(*chosen):
            return []
        for change in list(chosen):  # Those that alter the training are the first to go.
            others = [each for each in chosen if each is not change]
            if self._fits(*others):
                chosen = others
            elif change in self._batches:
                chosen = [*others, *self._first_to_fit(self._batches, *others)]
        return chosen

    def _fits(self, *chosen: Change) -> bool:
        return bool(self._estimate(*chosen)["verdict"] == "fits")

    def _estimate(self, *unordered: Change) -> dict[str, Any]:
        chosen = tuple(sorted(unordered, key=lambda each: _ORDER.index(each.name)))
        if chosen not in self._estimates:
            self._estimates[chosen] = self._work_out(chosen)
        return self._estimates[chosen]

    def _work_out(self, chosen: tuple[Change, ...]) -> dict[str, Any]:
        card, allocations = self._card, self._history.allocations
        for change in chosen:
            allocations = change.apply(allocations)
        allocated = peak(allocations) + self._rounding
        history = self._history
        if _EXPANDABLE in chosen:
            history = dataclasses.replace(history, is_expandable=True)
        reserved = max(allocated, *history.reserved(allocations, [card.room]))
        uncertainty = card.uncertainty
        if self._history.ranks == 1 and any(each.name == "sharding" for each in chosen):
            uncertainty += card.collective_buffers
        is_of_reserve = chosen == (_EXPANDABLE,)
        return {
            "changes": [
                {"name": each.name, "value": each.value, "text": each.text} for each in chosen
            ],
            "saves": self._reserved - reserved if is_of_reserve else self._allocated - allocated,
            "peak_allocated": allocated,
            "needed": reserved + card.context,
            "verdict": judge(card.room - reserved, uncertainty),
        }


def judge(headroom: int, uncertainty: int) -> str:
    if headroom < 0:
        return "does not fit"
    return "fits" if headroom >= uncertainty else "doubtful"
