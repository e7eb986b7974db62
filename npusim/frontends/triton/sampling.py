"""Which instances to interpret, when only the time is wanted."""

from collections.abc import Callable
from itertools import groupby, pairwise, product
from math import prod

import numpy as np

from npusim.base.dtypes import Array

_GOLDEN = 0.6180339887
_SPOT_CHECKS = 3
# Of one axis of the grid before it counts as irregular, and of an irregular grid.
_MOST_ALONG_AXIS, IRREGULAR_SAMPLES = 48, 128


def _scattered(length: int, points: int) -> list[int]:
    """Places that keep in step with no period."""
    return [int((n + 1) * _GOLDEN % 1 * length) for n in range(points)]


def _along(length: int, kind_at: Callable[[int], int]) -> Array | None:
    """For each place on an axis, the first of its run of alike places; or None if irregular."""
    places = {0, min(1, length - 1), max(0, length - 2), length - 1}
    kinds = {
        place: kind_at(place) for place in sorted({*places, *_scattered(length, _SPOT_CHECKS)})
    }
    while True:
        runs = [list(run) for _, run in groupby(sorted(kinds), kinds.__getitem__)]
        gaps = [(a[-1] + b[0]) // 2 for a, b in pairwise(runs) if b[0] - a[-1] > 1]
        if len(kinds) < length and (
            len(runs) > len(set(kinds.values())) or len(kinds) > _MOST_ALONG_AXIS
        ):
            return None
        if not gaps:
            starts = [run[0] for run in runs]
            return np.repeat(starts, np.diff([*starts, length]))
        kinds |= {place: kind_at(place) for place in gaps}


def _by_axes(grid: tuple[int, ...], kind_of: Callable[[int], int]) -> Array | None:
    stands_for: Array = np.zeros((), np.int64)
    starts = []
    for axis, length in enumerate(grid):
        stride = prod(grid[axis + 1 :])
        if (firsts := _along(length, lambda place: kind_of(place * stride))) is None:  # noqa: B023
            return None
        stands_for = stands_for[..., None] + firsts * stride
        starts.append((firsts[firsts == np.arange(length)] * stride).tolist())
    if prod(map(len, starts)) > IRREGULAR_SAMPLES:
        return None
    for offsets in product(*starts):
        kind_of(sum(offsets))
    stands_for, total = stands_for.reshape(-1), prod(grid)
    checked = [total - 1, *_scattered(total, _SPOT_CHECKS)]
    return stands_for if all(kind_of(i) == kind_of(int(stands_for[i])) for i in checked) else None


def sample(
    grid: tuple[int, ...], kind_of: Callable[[int], int], depends_on_data: Callable[[], bool]
) -> tuple[Array, bool]:
    """For each instance, one that was interpreted and stands for it; and whether they are regular.

    `kind_of` interprets an instance, unless it has done so. Regular instances differ only from one
    stretch of an axis to the next, and the ends of those are searched for.
    """
    kind_of(0)
    stands_for = None if depends_on_data() else _by_axes(grid, kind_of)
    if stands_for is not None and not depends_on_data():
        return stands_for, True
    total = prod(grid)
    edges = np.linspace(0, total, min(total, IRREGULAR_SAMPLES) + 1).astype(np.int64)
    widths = np.diff(edges)
    chosen = edges[:-1] + (np.arange(len(widths)) * _GOLDEN % 1 * widths).astype(np.int64)
    for instance in chosen.tolist():
        kind_of(instance)
    return np.repeat(chosen, widths), False
