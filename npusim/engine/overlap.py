"""Which strided views share bytes."""

from bisect import bisect_left, bisect_right

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, bursts


def _burst_starts(view: Tensor) -> tuple[Array, int]:
    length, outer = bursts(view.shape, view.strides)
    item_bytes = view.dtype.size_bytes
    starts = np.array([view.span[0]])
    for stride, count in outer:
        starts = (np.arange(count)[:, None] * (stride * item_bytes) + starts).ravel()
    return np.sort(starts), length * item_bytes


def _in_other_columns(a: Tensor, b: Tensor) -> bool:
    """A quick proof that two tiles of one matrix lie side by side."""
    (length_a, outer_a), (length_b, outer_b) = (
        bursts(a.shape, a.strides),
        bursts(b.shape, b.strides),
    )
    pitches = {s * a.dtype.size_bytes for s, _ in outer_a} | {
        s * b.dtype.size_bytes for s, _ in outer_b
    }
    pitch = min(pitches)
    gap = (b.span[0] - a.span[0]) % pitch
    apart = length_a * a.dtype.size_bytes <= gap <= pitch - length_b * b.dtype.size_bytes
    return apart and all(other % pitch == 0 for other in pitches)


def shared_bytes(a: Tensor, b: Tensor) -> tuple[int, int] | None:
    """The range around the bytes that both views hold, if there are any."""
    (low_a, high_a), (low_b, high_b) = a.span, b.span
    low, high = max(low_a, low_b), min(high_a, high_b)
    if low >= high:
        return None
    if not bursts(a.shape, a.strides)[1] and not bursts(b.shape, b.strides)[1]:
        return low, high
    if _in_other_columns(a, b):
        return None
    (starts_a, length_a), (starts_b, length_b) = _burst_starts(a), _burst_starts(b)
    before_end = np.searchsorted(starts_b, starts_a + length_a)
    before_start = np.searchsorted(starts_b + length_b, starts_a, side="right")
    met = starts_a[before_end > before_start]
    return (max(low, int(met[0])), min(high, int(met[-1]) + length_a)) if met.size else None


class ViewIndex:
    """Numbers the distinct views of one memory, and lists for each those that overlap it."""

    def __init__(self) -> None:
        self.views: list[Tensor] = []
        # For each view: itself, and every other that shares bytes with it.
        self.neighbours: list[list[int]] = []
        # Sorted by start within classes of like length, which bounds how far back to look.
        self._by_length: dict[int, tuple[list[int], list[tuple[int, int]]]] = {}

    def add(self, view: Tensor) -> int:
        number = len(self.views)
        low, high = view.span
        found = [number]
        for bits, (starts, entries) in self._by_length.items():
            nearby = entries[bisect_right(starts, low - (1 << bits)) : bisect_left(starts, high)]
            for end, other in nearby:
                if end > low and shared_bytes(view, self.views[other]):
                    found.append(other)
                    self.neighbours[other].append(number)
        starts, entries = self._by_length.setdefault((high - low).bit_length(), ([], []))
        position = bisect_left(starts, low)
        starts.insert(position, low)
        entries.insert(position, (high, number))
        self.views.append(view)
        self.neighbours.append(found)
        return number
