"""How the quantising kernels round and saturate. Values come and go as float32."""

import os

import numpy as np

from npusim.base.dtypes import INT8, Array, DType
from npusim.product import Product
from npusim.program.meanings.rounding import limits_of


def half(values: Array | float) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values).astype(np.float16).astype(np.float32)


def lowest_int8(product: Product) -> int:
    """The vendor's kernels read this variable, except on 950."""
    is_symmetric = os.environ.get("ASDOPS_QUANT_MIN_NEG_127") == "1"
    return -127 if is_symmetric and "AscendQuantV3" not in product.library.kernels else -128


def saturate_even(values: Array, dtype: DType = INT8, lowest: int = -128) -> Array:
    """Within the range of `dtype`, with ties to even. An 8-bit float rounds as it is stored."""
    if dtype is INT8:
        return np.rint(np.clip(np.nan_to_num(values), lowest, 127))  # type: ignore[no-any-return]
    largest = float(limits_of(dtype).max)
    return np.clip(values, -largest, largest)


def saturate_away(values: Array) -> Array:
    """Values of float16 as int8, with ties away from zero. Adding the half is exact for them."""
    return saturate_even(np.trunc(values + np.copysign(np.float32(0.5), values)))
