"""Conversions between registers, with the formats that NumPy lacks held as bytes."""

from typing import Any

import ml_dtypes
import numpy as np

from npusim.base.dtypes import FLOAT32, INT16, Array, DType, widened
from npusim.program.meanings import hifloat8
from npusim.program.meanings.rounding import convert

_BYTE = np.dtype(np.uint8)
FLOAT8_E8M0 = DType("float8_e8m0", _BYTE, "float", 1)
# A byte of these holds two elements, the first in its low half.
INT4 = DType("int4", _BYTE, "int", 1)
FLOAT4_E2M1 = DType("float4_e2m1", _BYTE, "float", 1)
FLOAT4_E1M2 = DType("float4_e1m2", _BYTE, "float", 1)

# By name, what the vector unit can convert each dtype to.
TARGETS = {
    "int4": "int16 float16 bfloat16",
    "int8": "int16 float16 int32",
    "uint8": "uint16 float16 uint32",
    "float4_e2m1": "bfloat16",
    "float4_e1m2": "bfloat16",
    "hifloat8": "float16 float32",
    "float8_e8m0": "bfloat16",
    "float8_e5m2": "float32",
    "float8_e4m3fn": "float32",
    "int16": "int4 uint8 float16 int32 uint32 float32",
    "uint16": "uint8 uint32",
    "float16": "int4 int8 uint8 hifloat8 int16 bfloat16 int32 float32",
    "bfloat16": "float4_e2m1 float4_e1m2 float8_e8m0 float16 int32 float32",
    "int32": "uint8 int16 uint16 float32 int64",
    "uint32": "uint8 int16 uint16",
    "float32": "hifloat8 float8_e5m2 float8_e4m3fn int16 float16 bfloat16 int32 int64",
    "int64": "int32 float32",
}

_E2M1 = DType("float4_e2m1", np.dtype(ml_dtypes.float4_e2m1fn), "float", 1)
_SIZES = {FLOAT4_E2M1: np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]), FLOAT4_E1M2: np.arange(8) / 4}
_NIBBLES = {
    INT4: np.r_[0:8, -8:0].astype(np.int8),
    **{dtype: np.r_[sizes, -sizes].astype(np.float32) for dtype, sizes in _SIZES.items()},
}


def elements_per_lane(dtype: DType) -> int:
    return 2 if dtype in _NIBBLES else 1


def decoded(lanes: Array, dtype: DType) -> Any:
    """The numbers that lanes stand for."""
    if dtype in _NIBBLES:
        return _NIBBLES[dtype][np.stack([lanes & 15, lanes >> 4], 1).reshape(-1)]
    if dtype is FLOAT8_E8M0:
        powers: Array = np.where(lanes == 255, np.nan, 2.0 ** (lanes - 127.0)).astype(np.float32)
        return powers
    return hifloat8.decode(lanes) if dtype is hifloat8.HIFLOAT8 else lanes


def encoded(values: Array, dtype: DType, mode: str, saturate: bool) -> Array:
    if dtype in _NIBBLES:
        nibbles = _nibbles(values, dtype, mode, saturate).astype(np.uint8) & 15
        return nibbles[::2] | nibbles[1::2] << 4
    if dtype is FLOAT8_E8M0:
        exponents = (widened(values).view(np.uint32) >> 23).astype(np.uint8)
        return np.where(np.isinf(values), 254, exponents)
    if dtype is hifloat8.HIFLOAT8:
        if saturate:
            return hifloat8.encode(np.nan_to_num(widened(values)))
        return hifloat8.encode_overflowing(widened(values))
    result = convert(values, dtype, mode, saturate)
    if dtype.kind == "int" and values.dtype.kind not in "iu" and np.isinf(values).any():
        # An infinity saturates in either mode.
        return np.where(np.isinf(values), convert(values, dtype, mode, True), result)
    return result


def _nibbles(values: Array, dtype: DType, mode: str, saturate: bool) -> Array:
    if dtype is INT4:
        whole = convert(values, INT16, mode, saturate=saturate)
        return whole.clip(-8, 7) if saturate else whole
    if dtype is FLOAT4_E2M1:
        return convert(values, _E2M1, mode, saturate=True).view(np.uint8)
    quarters = convert(convert(values, FLOAT32) * 4, INT16, mode, saturate=True).clip(-7, 7)
    return np.where(np.signbit(values) & ~np.isnan(values), 8, 0) | np.abs(quarters)  # type: ignore[no-any-return]
