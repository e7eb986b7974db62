"""Which strided views share bytes."""

from bisect import bisect_left, bisect_right
from math import gcd
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, bursts


def burst_starts(view: Tensor) -> tuple[Array, int]:
    """The address of each run of adjacent bytes, in order, and the length of one."""
    length, outer = bursts(view.shape, view.strides)
    item_bytes = view.dtype.size_bytes
    starts = np.array([view.span[0]])
    for stride, count in outer:
        starts = (np.arange(count)[:, None] * (stride * item_bytes) + starts).ravel()
    return np.sort(starts), length * item_bytes


class _Outline(NamedTuple):
    """A view lies within `low` to `high`, in bursts that start a multiple of `pitch` apart."""

    low: int
    high: int
    burst_bytes: int
    pitch: int
    view: Tensor

    @classmethod
    def of(cls, view: Tensor) -> "_Outline":
        length, outer = bursts(view.shape, view.strides)
        size = view.dtype.size_bytes
        return cls(*view.span, length * size, gcd(*(s for s, _ in outer)) * size, view)


def shared_bytes(a: Tensor, b: Tensor) -> tuple[int, int] | None:
    """The range around the bytes that both views hold, if there are any."""
    return _shared(_Outline.of(a), _Outline.of(b))


def _shared(a: _Outline, b: _Outline) -> tuple[int, int] | None:
    pitch = gcd(a.pitch, b.pitch)
    # Tiles of one matrix that lie side by side.
    if pitch and a.burst_bytes <= (b.low - a.low) % pitch <= pitch - b.burst_bytes:
        return None
    low, high = max(a.low, b.low), min(a.high, b.high)
    if low >= high:
        return None
    if not pitch:
        return low, high
    (starts_a, length_a), (starts_b, length_b) = burst_starts(a.view), burst_starts(b.view)
    before_end = np.searchsorted(starts_b, starts_a + length_a)
    before_start = np.searchsorted(starts_b + length_b, starts_a, side="right")
    met = starts_a[before_end > before_start]
    return (max(low, int(met[0])), min(high, int(met[-1]) + length_a)) if met.size else None


def _meet(a: _Outline, b: _Outline) -> bool:
    """As `_shared`, but quick where one view is dense and holds the other's first or last byte."""
    for dense, other in ((a, b), (b, a)):
        if not dense.pitch and (
            dense.low <= other.low < dense.high or dense.low < other.high <= dense.high
        ):
            return other.low < other.high
    return _shared(a, b) is not None


class ViewIndex:
    """The distinct views of one memory, each with the numbers of those that overlap it."""

    def __init__(self) -> None:
        # Sorted by start within classes of like length, which bounds how far back to look.
        self._by_length: dict[int, tuple[list[int], list[tuple[_Outline, list[int]]]]] = {}

    def add(self, view: Tensor, number: int) -> list[int]:
        """`number`, then those of the views that share bytes with this one. Later ones join it."""
        new, found = _Outline.of(view), [number]
        low, high = new.low, new.high
        for bits, (starts, entries) in self._by_length.items():
            nearby = entries[bisect_right(starts, low - (1 << bits)) : bisect_left(starts, high)]
            for old, neighbours in nearby:
                if old.high > low and _meet(new, old):
                    found.append(neighbours[0])
                    neighbours.append(number)
        starts, entries = self._by_length.setdefault((high - low).bit_length(), ([], []))
        position = bisect_left(starts, low)
        starts.insert(position, low)
        entries.insert(position, (new, found))
        return found
