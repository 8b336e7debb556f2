"""The allocations of one device over a dry run, with what the script was doing at each time.

Time counts allocations and frees. `openreg/_simulator/fit/timeline.py` records the events.
"""

import bisect
import dataclasses
import functools
import itertools
import math
from collections import Counter
from typing import Any, NamedTuple

from openreg.tooling import programs
from openreg_tools.fit import expandable

LASTING_USES = ("parameters", "gradients", "optimizer_state")
_MOST_PADDING = 1.01


class Allocation(NamedTuple):
    start: float
    end: float
    size: int
    stream: int
    module: int
    use: str
    follows_batch: bool  # Whether its size is in proportion to the batch's.
    number: int  # Its start in the real run, which a change leaves as it is.


class Span(NamedTuple):
    start: int
    end: int


class Forward(NamedTuple):
    """A call of a module that no other module made."""

    start: int
    batch: int  # The first dimension of its inputs, or 0.
    is_training: bool
    inputs: list[int]


class Block(NamedTuple):
    """A call, with gradients, of one of the layers that a model repeats."""

    start: int
    end: int
    inputs: list[int]
    outputs: list[int]


class Graph(NamedTuple):
    """A call, with gradients, of compiled code that has several such layers."""

    start: int
    end: int
    input_sizes: list[int]  # Of each layer.
    elements: list[int]  # Of the layers' tensors, in order.

    def could_hold(self, size: int) -> bool:
        """Whether a tensor of a layer has that many bytes, with some padding."""
        for width in (1, 2, 4, 8):
            index = bisect.bisect_right(self.elements, size // width) - 1
            if index >= 0 and size <= self.elements[index] * width * _MOST_PADDING:
                return True
        return False


class Head(NamedTuple):
    """A call, with gradients, of the layer that gives logits."""

    start: int
    rows: int
    columns: int
    gradient_size: int


class Module(NamedTuple):
    number: int
    model: str
    path: str
    block: int
    is_trained: bool


def span_at(spans: list[Any], time: float) -> Any:
    """The one that holds `time`, or None. They are in order, and do not overlap."""
    index = bisect.bisect_left(spans, time, key=lambda span: span.start) - 1
    return spans[index] if index >= 0 and time <= spans[index].end else None


@dataclasses.dataclass
class History:
    allocations: list[Allocation]
    peak_time: int
    modules: list[Module]
    forwards: list[Forward]
    blocks: list[Block]
    graphs: list[Graph]
    heads: list[Head]
    backwards: list[Span]
    steps: list[Span]
    state_elements: dict[int, int]  # The bytes that each would take in an 8-bit optimizer.
    shards: set[int]
    ranks: int  # Over how many the parameters are sharded already.
    is_expandable: bool

    def backward_after(self, time: float) -> Span | None:
        """The first that has not ended by then."""
        index = bisect.bisect_left(self.backwards, time, key=lambda span: span.end)
        return self.backwards[index] if index < len(self.backwards) else None

    @functools.cached_property
    def batch(self) -> int:
        """Of the last forward pass before the peak, and by preference one that trains."""
        known = [each for each in self.forwards if each.batch]
        candidates = [each for each in known if each.is_training] or known
        earlier = [each for each in candidates if each.start < self.peak_time] or candidates[:1]
        return earlier[-1].batch if earlier else 0

    def reserved(self, allocations: list[Allocation], limits: list[int]) -> list[int]:
        """What the allocator would reserve for them, where it has room for each of `limits`."""
        lifetimes = [each[:4] for each in allocations]
        if self.is_expandable:
            return expandable.replay(lifetimes, limits)
        return programs.replay_allocations(lifetimes, limits)


def peak(allocations: list[Allocation]) -> int:
    changes = [(each.start, each.size) for each in allocations]
    changes += [(each.end, -each.size) for each in allocations]
    return max(itertools.accumulate(size for _, size in sorted(changes)), default=0)


def read(device: dict[str, Any], timeline: dict[str, Any], is_expandable: bool) -> History:
    def events(name: str, kind: Any) -> list[Any]:
        return sorted(kind(*each) for each in timeline.get(name, []))

    history = History(
        allocations=[],
        peak_time=device["peak_time"],
        modules=[Module(**each) for each in timeline["modules"]],
        forwards=events("forwards", Forward),
        blocks=events("blocks", Block),
        graphs=events("graphs", Graph),
        heads=events("heads", Head),
        backwards=events("backwards", Span),
        steps=events("steps", Span),
        state_elements=dict(timeline["state_elements"]),
        shards=set(timeline["shards"]),
        ranks=timeline["ranks"],
        is_expandable=is_expandable,
    )
    records = sorted(device["allocations"])
    fixed = _find_fixed(history, records)
    history.allocations = [
        Allocation(start, end or math.inf, size, stream, module, use, start not in fixed, start)
        for start, end, size, stream, module, use, _, _ in records
    ]
    return history


def _find_fixed(history: History, records: list[list[Any]]) -> set[int]:
    """The allocations whose size would be the same for any batch."""
    first_forward = history.forwards[0].start if history.forwards else math.inf
    inputs = {number for forward in history.forwards for number in forward.inputs}
    streams = Counter(stream for _, _, _, stream, *_ in records)
    main_stream = streams.most_common(1)[0][0] if records else 0
    fixed, communicated = set(), set()
    for start, end, _, stream, _, use, follows_weights, source in records:
        backward = history.backward_after(start)
        second_backward = backward and history.backward_after(backward.end + 1)
        outlives_batches = second_backward and (end or math.inf) > second_backward.end
        if stream != main_stream or source in communicated:  # As FSDP gathers weights.
            communicated.add(start)
        is_apart = start <= first_forward or outlives_batches or start in communicated
        is_of_weights = use in LASTING_USES or follows_weights or span_at(history.steps, start)
        if is_of_weights or (is_apart and start not in inputs):
            fixed.add(start)
    # What is cast to a gradient has the gradient's shape. What is summed to one does not.
    sizes = {start: size for start, _, size, *_ in records}
    for start, _, size, *_, source in reversed(records):
        is_cast = sizes.get(source) in (size // 2, size, 2 * size)
        if start in fixed and is_cast and span_at(history.backwards, source):
            fixed.add(source)
    return fixed
