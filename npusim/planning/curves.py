"""Interpolating a costly function of a count, on a grid that is built as it is needed."""

from collections.abc import Callable
from functools import cache

_FIRST_STRETCH = 16
_TOLERANCE = 0.01


class Curve:
    """Halves a stretch until its middle lies on the line between its ends.

    Stretches start just past a power of two, because that is where one more tile is needed.
    """

    def __init__(self, function: Callable[[int], float]) -> None:
        self._at = cache(function)

    def __call__(self, count: int) -> float:
        high = max(_FIRST_STRETCH, 1 << (count - 1).bit_length())
        low = 1 if high == _FIRST_STRETCH else high // 2 + 1
        while count not in (low, middle := (low + high) // 2, high):
            is_straight = abs(self._between(low, high, middle) / self._at(middle) - 1) < _TOLERANCE
            if is_straight:
                return self._between(*((low, middle) if count < middle else (middle, high)), count)
            low, high = (low, middle) if count < middle else (middle + 1, high)
        return self._at(count)

    def _between(self, low: int, high: int, count: int) -> float:
        return self._at(low) + (self._at(high) - self._at(low)) * (count - low) / (high - low)


def context_knots(context: float) -> tuple[int, int]:
    """The lengths of context on the grid around this one. Attention is linear between them."""
    low = 1 << (max(1, int(context)).bit_length() - 1)
    return (1, 64) if low < 64 else (low, 2 * low)
