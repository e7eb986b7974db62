"""Conversions between dtypes, in each of the vector unit's rounding modes."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from npusim.base.dtypes import Array, DType, widened


def _half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _to_odd(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where((whole != x) & (whole % 2 == 0), whole + np.sign(x), whole)


_ROUNDERS: dict[str, Callable[[Array], Array]] = {
    "NONE": np.rint,
    "RINT": np.rint,
    "ROUND": _half_away,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ODD": _to_odd,
}
# The signs of the values that a mode never rounds up to an infinity.
_STAYS_FINITE = {"FLOOR": (1,), "CEIL": (-1,), "TRUNC": (1, -1), "ODD": (1, -1)}


def limits_of(dtype: DType) -> Any:
    """NumPy's `iinfo` or `finfo`, for the narrow floats too."""
    info: Any = np.iinfo if dtype.kind == "int" else ml_dtypes.finfo
    return info(dtype.numpy)


def convert(
    values: Array, dtype: DType, mode_name: str = "CAST_RINT", saturate: bool = False
) -> Array:
    """`values` in `dtype`. A mode is named as "CAST_FLOOR" or "FLOOR".

    Out of range, `saturate` gives the nearest finite value, and 0 for NaN. Without it integers
    wrap and floats overflow.
    """
    mode = mode_name.upper().removeprefix("CAST_")
    with np.errstate(all="ignore"):
        if dtype.kind == "int":
            return _to_integer(widened(values), dtype, mode, saturate)
        return _to_float(values, dtype, mode, saturate)


def _to_integer(values: Array, dtype: DType, mode: str, saturate: bool) -> Array:
    limits = np.iinfo(dtype.numpy)
    if values.dtype.kind in "biu":
        if saturate and values.dtype.kind != "b":
            own = np.iinfo(values.dtype)
            values = values.clip(max(limits.min, own.min), min(limits.max, own.max))
        return values.astype(dtype.numpy)
    whole = np.nan_to_num(_ROUNDERS[mode](values.astype(np.float64)))
    if not saturate:
        size = np.fmod(np.abs(whole), 2.0**64).astype(np.uint64)
        return np.asarray(np.where(whole < 0, -size, size), dtype.numpy)
    # The largest 64-bit integers are not floats, so they are put in after the conversion.
    is_over = whole >= float(limits.max)
    inside = np.where(is_over, 0, whole.clip(limits.min)).astype(dtype.numpy)
    return np.where(is_over, dtype.numpy.type(limits.max), inside)


def _to_float(values: Array, dtype: DType, mode: str, saturate: bool) -> Array:
    limits, exact = limits_of(dtype), _as_float(values)
    is_native = exact.dtype == np.float32 and (mode in ("NONE", "RINT") or dtype.size_bytes >= 4)
    rounded, largest = exact, exact.dtype.type(limits.max)
    if not is_native:
        # Scaled so that the target's last place is 1, any mode is a rounding to a whole number.
        place = np.maximum(np.frexp(exact)[1] - 1, limits.minexp) - limits.nmant
        rounded = np.ldexp(_ROUNDERS[mode](np.ldexp(exact, -place)), place)
        for sign in _STAYS_FINITE.get(mode, ()):
            is_over = (rounded * sign > largest) & np.isfinite(exact)
            rounded = np.where(is_over, largest * sign, rounded)
    if saturate:
        rounded = np.nan_to_num(rounded).clip(-largest, largest)
    return rounded.astype(dtype.numpy)


def _as_float(values: Array) -> Array:
    """A float that rounds to any narrower one as `values` would."""
    if values.dtype.kind not in "biu":
        return widened(values)
    if values.itemsize < 8:
        return values.astype(np.float64 if values.itemsize == 4 else np.float32)
    # Beyond 53 bits, all that matters of the lowest ones is whether any is set.
    sticky = np.where(values & 0x7FF, values >> 11 << 11 | 0x800, values)
    return np.where(np.abs(values.astype(np.float64)) >= 2.0**53, sticky, values).astype(np.float64)
