"""Arithmetic on whole tiles. Narrow floats come in as float32 unless a function says otherwise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType, widened
from npusim.program.meanings.rounding import convert


def in_float32(function: Callable[..., Any], *scalars: Array) -> Callable[..., Any]:
    """`function` of narrow floats, widened first, and then of `scalars`."""
    return lambda *tiles: function(*map(widened, (*tiles, *scalars)))


def divide(a: Array, b: Array) -> Any:
    """Integers round toward zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def relu(x: Array) -> Any:
    return np.maximum(x, 0)


def rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


def multiply_add(a: Array, b: Array, c: Array) -> Any:
    """`a * b + c`, with no rounding between the multiply and the add."""
    return a.astype(np.float64) * b + c if a.dtype.kind == "f" else a * b + c


def column_sums(x: Array) -> Array:
    """Rows after the first are added in pairs, and every sum is rounded to the dtype.

    This order gives the float16 results that the vendor publishes for the device.
    """
    odd, even = x[1::2], x[2::2]
    terms = np.concatenate([x[:1], odd[: len(even)] + even, odd[len(even) :]])
    return np.add.accumulate(terms, dtype=x.dtype)[-1:]


def overlaid(function: Callable[..., Any], a: Array, b: Array) -> Array:
    """`function` where both tiles have elements, and elsewhere the larger tile."""
    result = (a if a.size >= b.size else b).copy()
    both = tuple(slice(min(sizes)) for sizes in zip(a.shape, b.shape, strict=True))
    result[both] = function(a[both], b[both])
    return result


def pack_mask(truths: Array) -> Array:
    """One bit an element, lowest first; each row starts a new byte."""
    return np.packbits(truths, axis=-1, bitorder="little")


def select(mask: Array, chosen: Array, other: Array) -> Array:
    truths = np.unpackbits(mask, axis=-1, count=chosen.shape[-1], bitorder="little")
    return np.where(truths, chosen, other)


def quantize(dtype: DType, x: Array, scale: Array, offset: Array | float = 0.0) -> Array:
    return convert(np.rint(x * scale) + offset, dtype, saturate=True)


def dequantize(x: Array, scale: Array, offset: Array) -> Any:
    return (x.astype(np.float32) - offset) * scale
