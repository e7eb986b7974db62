"""L2: a write-back LRU cache of address ranges, which lasts from one kernel to the next."""

from bisect import bisect_left, bisect_right
from copy import copy
from heapq import heapify, heappop, heappush
from typing import NamedTuple


class _Extent(NamedTuple):
    end: int
    stamp: int
    dirty_share: float


class L2Cache:
    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.resident_bytes = 0
        self._starts: list[int] = []
        self._extents: dict[int, _Extent] = {}
        # (stamp, start), oldest first. Entries of extents that have gone are dropped when met.
        self._ages: list[tuple[int, int]] = []
        self._stamp = 0

    @property
    def dirty_bytes(self) -> float:
        return sum((e.end - start) * e.dirty_share for start, e in self._extents.items())

    def touch(self, start: int, end: int, write: bool) -> tuple[int, float]:
        """Bring a range in. Gives the bytes that hit, and the dirty bytes that were pushed out."""
        if end <= start:
            return 0, 0.0
        hit_bytes, dirty_bytes = self.drop(start, end)
        self._stamp += 1
        self._insert(
            start, _Extent(end, self._stamp, 1.0 if write else dirty_bytes / (end - start))
        )
        return hit_bytes, self._evict()

    def drop(self, start: int, end: int) -> tuple[int, float]:
        """Forget a range. Gives the bytes of it that were resident, and those that were dirty."""
        first = bisect_right(self._starts, start) - 1
        if first < 0 or self._extents[self._starts[first]].end <= start:
            first += 1
        last = bisect_left(self._starts, end)
        overlapping = [(low, self._extents.pop(low)) for low in self._starts[first:last]]
        del self._starts[first:last]
        hit_bytes, dirty_bytes = 0, 0.0
        for low, extent in overlapping:
            self.resident_bytes -= extent.end - low
            shared_bytes = min(end, extent.end) - max(start, low)
            hit_bytes += shared_bytes
            dirty_bytes += shared_bytes * extent.dirty_share
            if low < start:
                self._insert(low, _Extent(start, extent.stamp, extent.dirty_share))
            if extent.end > end:
                self._insert(end, extent)
        return hit_bytes, dirty_bytes

    def copy(self) -> "L2Cache":
        twin = copy(self)
        twin._starts, twin._ages = self._starts.copy(), self._ages.copy()
        twin._extents = self._extents.copy()
        return twin

    def clear(self) -> None:
        self._starts.clear()
        self._extents.clear()
        self._ages.clear()
        self.resident_bytes = 0

    def _insert(self, start: int, extent: _Extent) -> None:
        self._starts.insert(bisect_left(self._starts, start), start)
        self._extents[start] = extent
        self.resident_bytes += extent.end - start
        heappush(self._ages, (extent.stamp, start))
        if len(self._ages) > 4 * len(self._extents) + 64:
            self._ages = [(e.stamp, low) for low, e in self._extents.items()]
            heapify(self._ages)

    def _evict(self) -> float:
        written_bytes = 0.0
        while (excess_bytes := self.resident_bytes - self.capacity_bytes) > 0:
            stamp, start = heappop(self._ages)
            extent = self._extents.get(start)
            if extent is not None and extent.stamp == stamp:
                written_bytes += self.drop(start, min(extent.end, start + excess_bytes))[1]
        return written_bytes
