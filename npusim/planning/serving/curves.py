"""Interpolating a costly function of a count, on a grid that is built as it is needed."""

import math
from collections.abc import Callable
from functools import cache

_FIRST_INTERVAL = 16
_TOLERANCE = 0.01
_KEY_BLOCK = 512


class Curve:
    """Bisects an interval until its midpoint lies on the line between its ends.

    Intervals start just past a power of two, where one more tile is needed. A step function can
    pass the midpoint test, so for one give `most_rise`: the largest relative rise of an interval.
    """

    def __init__(self, function: Callable[[int], float], most_rise: float = math.inf) -> None:
        self._at, self._most_rise = cache(function), most_rise

    def __call__(self, count: int) -> float:
        high = max(_FIRST_INTERVAL, 1 << (count - 1).bit_length())
        low = 1 if high == _FIRST_INTERVAL else high // 2 + 1
        while count not in (low, middle := (low + high) // 2, high):
            if self._is_straight(low, middle, high):
                return self._between(*((low, middle) if count < middle else (middle, high)), count)
            low, high = (low, middle) if count < middle else (middle + 1, high)
        return self._at(count)

    def _is_straight(self, low: int, middle: int, high: int) -> bool:
        if self._at(high) / self._at(low) - 1 > self._most_rise:
            return False
        return abs(self._between(low, high, middle) / self._at(middle) - 1) < _TOLERANCE

    def _between(self, low: int, high: int, count: int) -> float:
        return self._at(low) + (self._at(high) - self._at(low)) * (count - low) / (high - low)


def context_knots(context: float) -> tuple[int, int]:
    """The lengths of context on the grid around this one.

    Attention steps up with each block of keys and is linear within one. Past eight blocks, a
    step is small enough for an interval to span several.
    """
    before = math.ceil(context) - 1
    width = max(_KEY_BLOCK, 1 << max(0, before.bit_length() - 3))
    start = before // width * width
    return start + 1, start + width
