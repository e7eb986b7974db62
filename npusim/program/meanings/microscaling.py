"""Matrices of 4-bit elements, and products of microscaled (MX) matrices."""

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.program.meanings.register_casts import decoded, encoded

# The elements along K that share a scale.
GROUP = 32


def numbers(codes: Array, dtype: DType, axis: int = 1) -> Array:
    """What a matrix stands for. A byte of a 4-bit dtype holds two neighbours along `axis`."""
    lines = codes if axis else codes.T
    values: Array = decoded(lines.reshape(-1), dtype).reshape(len(lines), -1)
    return values if axis else values.T


def codes(values: Array, dtype: DType, mode: str, saturate: bool) -> Array:
    """The reverse of `numbers`, along the rows."""
    if dtype.bits() == 4:
        values = np.pad(values, ((0, 0), (0, values.shape[1] % 2)))
    return encoded(values.reshape(-1), dtype, mode, saturate).reshape(len(values), -1)


def repacked(pairs: Array, axis: int, length: int) -> Array:
    """Bytes that pair elements along `axis`, which has `length` of them, paired along the other."""
    lines = pairs if axis else pairs.T
    halves = np.stack([lines & 15, lines >> 4], 2).reshape(len(lines), -1)[:, :length]
    halves = np.pad(halves, ((0, len(halves) % 2), (0, 0)))
    result: Array = halves[::2] | halves[1::2] << 4
    return result if axis else result.T


def product(
    dtypes: tuple[DType, DType], left: Array, right: Array, left_scales: Array, right_scales: Array
) -> Array:
    """In float64, as a scale of 2^127 may meet one of 2^-127."""
    a, b = (
        numbers(data, dtype, axis).astype(np.float64)
        for data, dtype, axis in ((left, dtypes[0], 1), (right, dtypes[1], 0))
    )
    a_scales, b_scales = (
        np.where(exponents == 255, np.nan, np.exp2(exponents - 127.0))
        for exponents in (left_scales, right_scales)
    )
    a *= a_scales.repeat(GROUP, 1)[:, : a.shape[1]]
    b *= b_scales.repeat(GROUP, 0)[: len(b)]
    return (a @ b).astype(np.float32)
