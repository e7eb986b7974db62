"""Finding the loops in a flat list of instructions."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from npusim.base.dtypes import Array

_LONGEST_BODY = 600


class Repeat(NamedTuple):
    times: int
    body: tuple[Any, ...]


def rolled(numbers: Sequence[int], items: Sequence[Hashable]) -> tuple[Any, ...]:
    """`items[n]` for each of `numbers`, with what repeats made a `Repeat`, inner loops first."""
    known, left, period = list(items), np.array(numbers, int), 1
    loops: dict[tuple[int, bytes], int] = {}
    while period <= min(_LONGEST_BODY, len(left) // 2):
        parts, done = [], 0
        for start, times in _runs(left, period):
            body = left[start : start + period]
            number = loops.setdefault((times, body.tobytes()), len(known))
            if number == len(known):
                known.append(Repeat(times, tuple(known[n] for n in body)))
            parts += [left[done:start], np.array([number])]
            done = start + times * period
        left, period = (np.concatenate([*parts, left[done:]]), 1) if parts else (left, period + 1)
    return tuple(known[n] for n in left)


def _runs(numbers: Array, period: int) -> Iterator[tuple[int, int]]:
    """Where a stretch of `period` items comes several times in a row, and how often."""
    edges = np.diff(numbers[period:] == numbers[:-period], prepend=False, append=False)
    runs, done = np.flatnonzero(edges).reshape(-1, 2), 0
    for start, end in runs[runs[:, 1] - runs[:, 0] >= period].tolist():
        start = max(start, done)
        if (times := (end - start) // period + 1) > 1:
            yield start, times
            done = start + times * period


def leaves(body: Sequence[Any], times: int = 1) -> Iterator[tuple[Any, int]]:
    """Each item in the order of the source, and how often it runs."""
    for item in body:
        if type(item) is Repeat:
            yield from leaves(item.body, times * item.times)
        else:
            yield item, times
