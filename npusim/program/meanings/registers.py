"""What instructions do to the lanes of a 256-byte register.

A mask has a bit for each byte, and a lane is active if the bit of its first byte is set.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, widened

REGISTER_BYTES = 256
BLOCKS = 8


def pattern(name: str, count: int) -> Array:
    """The active lanes of a pattern such as ALL, VL8 (the first 8) or M3 (every third)."""
    lanes = np.arange(count)
    if name[0] == "M":
        return lanes % int(name[1:]) < 1
    named = {"ALL": count, "ALLF": 0, "H": count // 2, "Q": count // 4}
    return lanes < (named[name] if name in named else int(name[2:]))


def unpacked_bits(packed: Array) -> Array:
    return np.unpackbits(packed, bitorder="little").view(np.bool_)


def fused(a: Any, b: Any, addend: Array) -> Any:
    """`a * b + addend`, with no rounding between the multiply and the add."""
    if addend.dtype.kind in "iu":
        return a * b + addend
    wide = np.float64
    return (a.astype(wide) * b.astype(wide) + addend.astype(wide)).astype(addend.dtype)


def leaky(values: Array, slope: Any) -> Array:
    return np.where(values >= 0, values, values * slope)


def long_multiply(a: Array, b: Array) -> tuple[Array, Array]:
    """The low and the high halves of a 32-bit by 32-bit integer multiply."""
    wide = a.astype(f"{a.dtype.kind}8") * b
    return wide.astype(a.dtype), (wide >> 32).astype(a.dtype)


def add_with_carry(a: Array, b: Array, carry: Array) -> tuple[Array, Array]:
    total = a.view(np.uint32).astype(np.uint64) + b.view(np.uint32) + carry
    return total >> 32 != 0, total.astype(a.dtype)


def leading(values: Array, dtype: np.dtype[Any]) -> Array:
    """A register that starts with `values`, and is zero after them."""
    result = np.zeros(REGISTER_BYTES // dtype.itemsize, dtype)
    result[: len(values)] = values
    return result


def tree_sum(values: Array, active: Array, groups: int) -> Array:
    """The sum of each of `groups` runs of lanes, adding neighbours pair by pair."""
    sums = np.where(active, widened(values), 0)
    while len(sums) > groups:
        sums = sums[::2] + sums[1::2]
    return leading(sums, values.dtype)


def extreme(values: Array, active: Array, groups: int, is_max: bool) -> Array:
    """The extreme of each run of lanes. For one run, lane 1 holds the bits of its first index."""
    limits = np.iinfo(values.dtype) if values.dtype.kind in "iu" else None
    lowest, highest = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    rows = np.where(active, values, lowest if is_max else highest).reshape(groups, -1)
    places = rows.argmax(1) if is_max else rows.argmin(1)
    result = leading(rows[np.arange(groups), places], values.dtype)
    if groups == 1:
        index = places[0] if active[places[0]] else active.argmax()
        result.view(f"u{values.itemsize}")[1] = index
    return result


def histogram(values: Array, half: int, is_cumulative: bool) -> Any:
    """The counts of 128 of the 256 values of a byte."""
    counts = np.bincount(values, minlength=256)
    return (counts.cumsum() if is_cumulative else counts).reshape(2, -1)[half].astype(np.uint16)


def interleaved(a: Array, b: Array) -> Array:
    """The rows of `a` and `b`, alternating."""
    both = np.empty((2 * len(a), *a.shape[1:]), a.dtype)
    both[::2], both[1::2] = a, b
    return both


def spaced(values: Array, ratio: int, place: int = 0) -> Array:
    """Each value at `place` in a group of `ratio` lanes, of which the others are zero."""
    result = np.zeros(len(values) * ratio, values.dtype)
    result[place::ratio] = values
    return result


# For each way to load: the bytes that it reads given the lane width, and what it makes of them.
LOADS: dict[str, tuple[Callable[[int], int], Callable[[Array], Any]]] = {
    "BRC": (lambda width: width, lambda x: x.repeat(REGISTER_BYTES // x.itemsize)),
    "US": (lambda width: 128, lambda x: x.repeat(2)),
    "DS": (lambda width: 512, lambda x: x[::2].copy()),
    "UNPK": (lambda width: 128, lambda x: spaced(x, 2)),
    "UNPK4": (lambda width: 64, lambda x: spaced(x.view(np.uint8), 4)),
    "BLK": (lambda width: 32, lambda x: x.reshape(-1, 32 // x.itemsize).repeat(BLOCKS, 0).ravel()),
    "E2B": (lambda width: BLOCKS * width, lambda x: x.repeat(32 // x.itemsize)),
    "DINTLV": (lambda width: 512, lambda x: (x[::2].copy(), x[1::2].copy())),
}
