"""L2: a write-back LRU cache of address ranges, which lasts from one kernel to the next."""

from bisect import bisect_left, bisect_right, insort
from copy import copy
from heapq import heapify, heappop, heappush

# Where a range ends, when it was last touched, and the share of it that is dirty.
# Speed trick: a plain tuple, as every kernel makes several.
_Extent = tuple[int, int, float]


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
        return sum((end - start) * dirty for start, (end, _, dirty) in self._extents.items())

    def touch(self, start: int, end: int, write: bool) -> tuple[int, float]:
        """Bring a range in. Gives the bytes that hit, and the dirty bytes that were pushed out."""
        if end <= start:
            return 0, 0.0
        self._stamp = stamp = self._stamp + 1
        extent = self._extents.get(start)
        if extent and extent[0] == end:
            self._extents[start] = end, stamp, 1.0 if write else extent[2]
            self._note_age(stamp, start)
            return end - start, 0.0
        hit_bytes, dirty_bytes = self.drop(start, end)
        self._insert(start, (end, stamp, 1.0 if write else dirty_bytes / (end - start)))
        return hit_bytes, self._evict() if self.resident_bytes > self.capacity_bytes else 0.0

    def drop(self, start: int, end: int) -> tuple[int, float]:
        """Forget a range. Gives the bytes of it that were resident, and those that were dirty."""
        starts, extents = self._starts, self._extents
        first = bisect_right(starts, start)
        if first and extents[starts[first - 1]][0] > start:
            first -= 1
        last = bisect_left(starts, end, first)
        hit_bytes, dirty_bytes = 0, 0.0
        overlapping = starts[first:last]
        del starts[first:last]
        for low in overlapping:
            high, stamp, dirty_share = extent = extents.pop(low)
            self.resident_bytes -= high - low
            shared_bytes = min(end, high) - max(start, low)
            hit_bytes += shared_bytes
            dirty_bytes += shared_bytes * dirty_share
            if low < start:
                self._insert(low, (start, stamp, dirty_share))
            if high > end:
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
        insort(self._starts, start)
        self._extents[start] = extent
        self.resident_bytes += extent[0] - start
        self._note_age(extent[1], start)

    def _note_age(self, stamp: int, start: int) -> None:
        heappush(self._ages, (stamp, start))
        if len(self._ages) > 4 * len(self._extents) + 64:
            self._ages = [(extent[1], low) for low, extent in self._extents.items()]
            heapify(self._ages)

    def _evict(self) -> float:
        written_bytes, starts = 0.0, self._starts
        while (excess_bytes := self.resident_bytes - self.capacity_bytes) > 0:
            stamp, start = heappop(self._ages)
            extent = self._extents.get(start)
            if extent is None or extent[1] != stamp:
                continue
            del self._extents[start], starts[bisect_left(starts, start)]
            length = extent[0] - start
            self.resident_bytes -= length
            written_bytes += min(length, excess_bytes) * extent[2]
            if length > excess_bytes:
                self._insert(start + excess_bytes, extent)
        return written_bytes
