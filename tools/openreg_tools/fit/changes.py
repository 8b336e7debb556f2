"""What a run's allocations would be, had the script been changed in one of the usual ways.

Each function takes allocations that others may have changed already, and gives new ones.
"""

import bisect
import math
from collections import Counter, defaultdict

from openreg_tools.fit.history import LASTING_USES, Allocation, Block, Graph, History, span_at

Allocations = list[Allocation]

CHUNK_ROWS = 256
# bitsandbytes leaves smaller tensors as they are, and keeps a float32 scale for each block.
_SMALLEST_QUANTIZED = 4096
_QUANTIZED_BLOCK = 256
# Compiled layers that keep less than this many times their inputs are checkpointed already.
_LEAST_KEPT_PER_INPUT = 2
_INSTANT = 0.25  # Less than the time between two events.


def _scaled(allocation: Allocation, factor: float) -> Allocation:
    return allocation._replace(size=math.ceil(allocation.size * factor))


def _buffer(start: float, end: float, size: int) -> Allocation:
    return Allocation(start, end, size, 0, 0, "temporaries", follows_batch=False, number=0)


def smaller_batch(history: History, allocations: Allocations, batch: int) -> Allocations:
    factor = batch / history.batch
    return [_scaled(each, factor) if each.follows_batch else each for each in allocations]


def checkpointing(history: History, allocations: Allocations) -> Allocations:
    """Each block keeps only its inputs, and runs again just before its own backward pass."""
    changed: Allocations = []
    inside: defaultdict[int, Allocations] = defaultdict(list)
    compiled: defaultdict[int, Allocations] = defaultdict(list)
    for each in allocations:
        if each.use in LASTING_USES:
            changed.append(each)
        elif block := span_at(history.blocks, each.start):
            inside[block.start].append(each)
        elif graph := span_at(history.graphs, each.start):
            compiled[graph.start].append(each)
        else:
            changed.append(each)
    for graph in history.graphs:
        changed += _recompute_compiled(history, graph, compiled.pop(graph.start, []))
    needed_until: dict[int, float] = {}
    for block in history.blocks:
        own, end = _recompute(history, block, inside[block.start])
        changed += own
        for number in block.inputs:
            needed_until[number] = max(end, needed_until.get(number, 0))
    return [each._replace(end=max(each.end, needed_until.get(each.number, 0))) for each in changed]


def _recompute(history: History, block: Block, own: Allocations) -> tuple[Allocations, float]:
    """Also gives the time at which the block's backward pass ends."""
    backward = history.backward_after(block.end)
    if backward is None:
        return own, 0
    inner = [each for each in own if each.number not in block.outputs]
    releases = [each.end for each in inner if backward.start < each.end <= backward.end]
    if not releases:
        return own, 0
    first, last = min(releases), max(releases)

    def again(time: float) -> float:
        """The second run takes an instant, and keeps the order of the first."""
        return first - _INSTANT * (2 - (time - block.start) / (block.end - block.start))

    changed = [each for each in own if each.number in block.outputs]
    for each in inner:
        if each.end <= block.end:
            changed += [each, each._replace(start=again(each.start), end=again(each.end))]
            continue
        # Autocast keeps its copies of trained weights until the forward pass is over.
        is_cached = not each.follows_batch and history.modules[each.module].is_trained
        changed.append(each._replace(end=backward.start if is_cached else block.end + _INSTANT))
        if each.end > backward.start:
            changed.append(each._replace(start=again(each.start), end=min(each.end, last)))
    return changed, last


def _recompute_compiled(history: History, graph: Graph, own: Allocations) -> Allocations:
    """The layers' limits are not known, and compiled code reuses its buffers from layer to layer.

    So each layer is taken to keep an equal share, which the backward pass releases in turn.
    """
    backward = history.backward_after(graph.end)
    if backward is None:
        return own
    changed: Allocations = []
    kept: Allocations = []
    for each in own:
        is_kept = backward.start < each.end <= backward.end and graph.could_hold(each.size)
        (kept if is_kept else changed).append(each)
    kept.sort(key=lambda each: each.end)
    total, inputs = sum(each.size for each in kept), graph.input_sizes
    if total < _LEAST_KEPT_PER_INPUT * sum(inputs):
        return own
    layers: defaultdict[int, Allocations] = defaultdict(list)
    released = 0
    for each in kept:
        layers[(released + each.size // 2) * len(inputs) // total].append(each)
        released += each.size
    start = kept[0].end - 1
    for index, layer in layers.items():
        changed += [
            each._replace(start=min(start + _INSTANT, each.end - _INSTANT)) for each in layer
        ]
        start = layer[-1].end
        own_input = _buffer(graph.start, start, inputs[-1 - index])
        changed.append(own_input._replace(follows_batch=True))
    return changed


def optimizer_in_8_bits(history: History, allocations: Allocations) -> Allocations:
    """It updates each parameter in place, so the step's temporaries go too."""
    if not any(each >= _SMALLEST_QUANTIZED for each in history.state_elements.values()):
        return allocations
    changed = []
    for each in allocations:
        elements = history.state_elements.get(each.number, 0)
        step = span_at(history.steps, each.start)
        if elements >= _SMALLEST_QUANTIZED:
            changed.append(each._replace(size=elements + 4 * elements // _QUANTIZED_BLOCK))
        elif not (step and each.end <= step.end and not each.module):
            changed.append(each)
    return changed


def chunked_loss(history: History, allocations: Allocations) -> Allocations:
    """The logits, and all that is as large until their gradient is gone, have a few rows only."""
    heads = [each for each in history.heads if each.rows > CHUNK_ROWS]
    starts = [each.start for each in heads]
    changed = []
    ends: dict[int, float] = {}
    for each in allocations:
        index = bisect.bisect_left(starts, each.start) - 1
        head = heads[index] if index >= 0 else None
        backward = head and history.backward_after(head.start)
        if head is None or backward is None or each.start > backward.end:
            changed.append(each)
            continue
        # Two bytes for each logit, less those that a shift by one token drops.
        is_logits = each.size >= head.rows * head.columns and each.size % head.columns == 0
        if is_logits and each.follows_batch and not history.modules[each.module].block:
            changed.append(_scaled(each, CHUNK_ROWS / head.rows)._replace(follows_batch=False))
            if each.end <= backward.end:
                ends[index] = max(each.end, ends.get(index, 0))
        else:
            changed.append(each)
    for index, end in ends.items():  # Each chunk's gradient is added to the others'.
        if heads[index].gradient_size:
            changed.append(_buffer(end - _INSTANT, end, heads[index].gradient_size))
    return changed


def _is_of_step(history: History, allocation: Allocation) -> bool:
    return allocation.use == "temporaries" and bool(span_at(history.steps, allocation.start))


def more_shards(history: History, allocations: Allocations, ranks: int) -> Allocations:
    """Of a model that is sharded already."""

    def is_shard(each: Allocation) -> bool:
        is_state = each.use in ("gradients", "optimizer_state")
        return is_state or each.number in history.shards or _is_of_step(history, each)

    return [
        _scaled(each, history.ranks / ranks) if is_shard(each) else each for each in allocations
    ]


def sharding(history: History, allocations: Allocations, ranks: int) -> Allocations:
    """As `fully_shard` on each block and on the model. Each rank keeps the same batch."""
    weights: Counter[int] = Counter()
    trained: Counter[int] = Counter()
    changed = []
    for each in allocations:
        module = history.modules[each.module]
        if each.use == "parameters" and each.start <= history.peak_time < each.end:
            weights[module.block] += each.size
            trained[module.block] += each.size if module.is_trained else 0
        if each.use not in LASTING_USES and not _is_of_step(history, each):
            changed.append(each)
            continue
        backward = span_at(history.backwards, each.start)
        if each.use == "gradients" and backward and not module.block:  # Whole until the end.
            changed.append(each._replace(end=min(each.end, backward.end)))
        changed.append(_scaled(each, 1 / ranks))
    outside, trained_outside = weights.pop(0, 0), trained.pop(0, 0)
    block, trained_block = max(weights.values(), default=0), max(trained.values(), default=0)
    previous_end = 0
    for backward in history.backwards:
        forwards = [
            each for each in history.forwards if previous_end <= each.start < backward.start
        ]
        previous_end = backward.end
        if not forwards:
            continue
        start = forwards[0].start
        blocks = [each for each in history.blocks if start <= each.start < backward.start]
        in_blocks = _backward_of_blocks(history, allocations, backward.start, backward.end)
        changed += [
            _buffer(start, backward.end, outside),
            # A block's weights, and the buffer that gathers the next one's.
            _buffer(start, blocks[-1].end if blocks else backward.start, 2 * block),
            _buffer(backward.start, in_blocks[0], block),
            # The same, with its gradients and the buffer that scatters the last one's.
            _buffer(*in_blocks, 2 * block + 2 * trained_block),
            _buffer(backward.end - _INSTANT, backward.end, trained_outside),
        ]
    return [each for each in changed if each.size and each.start < each.end]


def _backward_of_blocks(
    history: History, allocations: Allocations, start: int, end: int
) -> tuple[float, float]:
    times = [
        each.start
        for each in allocations
        if start < each.start <= end and history.modules[each.module].block
    ]
    return (min(times), max(times)) if times else (end, end)
