"""What the FIX pipe does to a result on its way out of L0C.

A scale word has a float32 in its low half, a signed 9-bit offset from bit 37, and bit 46 set for a
signed 8-bit result.
"""

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.program.meanings.hifloat8 import HIFLOAT8, encode
from npusim.program.meanings.rounding import limits_of

OFFSET_SHIFT = 37
SIGNED_BIT = 1 << 46


def drain_by_columns(dtype: DType, relu: bool, values: Array, words: Array) -> Array:
    """Of a scale for each column, only the top 10 bits of the mantissa count."""
    return drain(dtype, relu, values, words & ~0x1FFF)


def drain(dtype: DType, relu: bool, values: Array, words: Array | None = None) -> Array:
    """`words` holds one scale word, or one for each column."""
    if relu:
        values = np.maximum(values, 0)
    if words is None:
        return values
    scaled: Array = values.astype(np.float32) * words.astype(np.uint32).view(np.float32)
    if dtype is HIFLOAT8:
        return encode(scaled)
    if dtype.kind == "int":
        offset = ((words >> OFFSET_SHIFT & 0x1FF) ^ 0x100) - 0x100
        low = np.where(words & SIGNED_BIT, -128, 0)
        whole: Array = np.clip(np.nan_to_num(np.rint(scaled)) + offset, low, low + 255)
        return whole.astype(np.int16).astype(dtype.numpy)
    if dtype.size_bytes == 1:
        limit = float(limits_of(dtype).max)
        scaled = np.clip(scaled, -limit, limit)
    return scaled
