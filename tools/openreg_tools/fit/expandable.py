"""What CUDA's allocator reserves with `expandable_segments`, for a list of allocations.

Each stream has a range of addresses for small blocks and one for large blocks, and maps pages to
them as it needs to. Free pages are unmapped only when memory runs out, and a page stays while any
part of it is in use. The rules are those of torch's `CUDACachingAllocator.cpp`.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Sequence

# When it starts and ends, its size, and its stream.
Lifetime = tuple[float, float, int, int]

_ROUNDING = 512
_LARGEST_SMALL_BLOCK = 1 << 20
_SMALL_PAGE, _LARGE_PAGE = 2 << 20, 20 << 20
_ADDRESSES = 1 << 60


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class _Ranges:
    """Ranges of addresses, which merge with their neighbours."""

    def __init__(self) -> None:
        self.end_of: dict[int, int] = {}
        self.start_of: dict[int, int] = {}
        self.by_size: list[tuple[int, int]] = []  # Each size, with the start.

    def add(self, start: int, end: int) -> None:
        if start == end:
            return
        if start in self.start_of:
            start = self.start_of[start]
            self.remove(start)
        if end in self.end_of:
            end = self.remove(end)
        self.end_of[start], self.start_of[end] = end, start
        bisect.insort(self.by_size, (end - start, start))

    def remove(self, start: int) -> int:
        """Returns its end."""
        end = self.end_of.pop(start)
        del self.start_of[end], self.by_size[bisect.bisect_left(self.by_size, (end - start, start))]
        return end


class _Segment:
    def __init__(self, page: int) -> None:
        self.mapped = 0
        self._page = page
        self._free, self._unmapped = _Ranges(), _Ranges()
        self._unmapped.add(0, _ADDRESSES)

    def take(self, size: int) -> int | None:
        """The start of a block in what is mapped. One that could grow is the last choice."""
        blocks = self._free.by_size
        index = bisect.bisect_left(blocks, (size, 0))
        if index == len(blocks):
            return None
        while index + 1 < len(blocks) and self._reach(blocks[index + 1]) < self._reach(
            blocks[index]
        ):
            index += 1
        start = blocks[index][1]
        self._free.add(start + size, self._free.remove(start))
        return start

    def _reach(self, block: tuple[int, int]) -> int:
        size, start = block
        return self._unmapped.end_of.get(start + size, start + size) - start

    def holes_for(self, size: int) -> list[tuple[int, int]]:
        """The pages to map, at the lowest address where nothing is in use for `size` bytes."""
        for hole in sorted(self._unmapped.end_of):
            at = start = self._free.start_of.get(hole, hole)
            holes = []
            while at < start + size:
                if at in self._free.end_of:
                    at = self._free.end_of[at]
                elif at in self._unmapped.end_of:
                    end = min(self._unmapped.end_of[at], _round_up(start + size, self._page))
                    holes.append((at, end))
                    at = end
                else:
                    break
            else:
                return holes
        raise AssertionError("The last hole has no end.")

    def map_and_take(self, holes: list[tuple[int, int]], size: int) -> int:
        first = self._free.start_of.get(holes[0][0], holes[0][0])
        for start, end in holes:
            self._unmapped.add(end, self._unmapped.remove(start))
            self._free.add(start, end)
            self.mapped += end - start
        self._free.add(first + size, self._free.remove(first))
        return first

    def put(self, start: int, size: int) -> None:
        self._free.add(start, start + size)

    def unmap_free_pages(self) -> None:
        for start, end in list(self._free.end_of.items()):
            first, last = _round_up(start, self._page), end // self._page * self._page
            if first < last:
                self._free.remove(start)
                self._free.add(start, first)
                self._free.add(last, end)
                self._unmapped.add(first, last)
                self.mapped -= last - first


def replay(lifetimes: Sequence[Lifetime], limits: list[int]) -> list[int]:
    """The peak of reserved memory under each limit.

    As in a dry run, the cache is emptied at the limit, which is raised if that is not enough.
    """
    events = sorted(
        event
        for index, (start, end, _, _) in enumerate(lifetimes)
        if start < end
        for event in ((start, True, index), (end, False, index))
    )
    peak_under = functools.cache(functools.partial(_peak, lifetimes, events))
    changes = (lifetimes[index][2] * (1 if is_start else -1) for _, is_start, index in events)
    least, most = max(itertools.accumulate(changes), default=0), peak_under(math.inf)
    return [most if each >= most else peak_under(max(each, least)) for each in limits]


def _peak(
    lifetimes: Sequence[Lifetime], events: list[tuple[float, bool, int]], limit: float
) -> int:
    segments: dict[tuple[int, int], _Segment] = {}
    blocks: dict[int, tuple[_Segment, int, int]] = {}
    peak = 0

    def reserved() -> int:
        return sum(each.mapped for each in segments.values())

    for _, is_start, index in events:
        if not is_start:
            segment, address, size = blocks.pop(index)
            segment.put(address, size)
            continue
        _, _, request, stream = lifetimes[index]
        size = _round_up(max(request, 1), _ROUNDING)
        page = _SMALL_PAGE if size <= _LARGEST_SMALL_BLOCK else _LARGE_PAGE
        if (stream, page) not in segments:
            segments[stream, page] = _Segment(page)
        segment = segments[stream, page]
        if (start := segment.take(size)) is None:
            holes = segment.holes_for(size)
            if reserved() + sum(end - first for first, end in holes) > max(limit, peak):
                for each in segments.values():
                    each.unmap_free_pages()
                holes = segment.holes_for(size)
            start = segment.map_and_take(holes, size)
            peak = max(peak, reserved())
        blocks[index] = segment, start, size
    return peak
