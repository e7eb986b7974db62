"""The transfer that a block of pointers and its mask amount to."""

from math import prod

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, ceil_div

# A shape, its strides, and whether its first axis is gathered.
Pattern = tuple[Shape, Shape, bool]


def strided(offsets: Array) -> Pattern | None:
    """The view whose elements lie at these offsets, in order, if there is one."""
    shape: list[int] = []
    strides: list[int] = []
    while offsets.size > 1:
        steps = offsets[1:] - offsets[:-1]
        length = int((steps != steps[0]).argmax()) + 1
        length = offsets.size if length == 1 else length
        if offsets.size % length:
            return None
        rows = offsets.reshape(-1, length)
        if len(rows) > 1 and (rows[:, 1:] - rows[:, :-1] != steps[0]).any():
            return None
        shape.insert(0, length)
        strides.insert(0, int(steps[0]))
        offsets = rows[:, 0]
    return (tuple(shape), tuple(strides), False) if shape else ((offsets.size,), (1,), False)


def in_pieces(offsets: Array) -> Pattern:
    """Irregular offsets, as their runs of adjacent elements."""
    pieces = 1 + int(np.count_nonzero(offsets[1:] - offsets[:-1] != 1))
    return _gathered(pieces, ceil_div(offsets.size, pieces))


def indexed(shape: Shape, data_axes: int, mask: Array | None) -> Pattern:
    """Addresses that come from data. Only the axes inside the last such one move together."""
    inner_axes = (data_axes & -data_axes).bit_length() - 1
    length = prod(shape[len(shape) - inner_axes :])
    if mask is None:
        return _gathered(prod(shape) // length, length)
    counts = mask.reshape(-1, length).sum(1)
    return _gathered(int(np.count_nonzero(counts)), int(counts.max()))


def _gathered(pieces: int, length: int) -> Pattern:
    # The gap makes each piece a burst of its own.
    return (pieces, length), (2 * length, 1), True
