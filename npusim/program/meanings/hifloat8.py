"""HiFloat8, which NumPy lacks: its values are held as their one-byte codes.

After the sign, a prefix says how many bits the exponent has; the mantissa takes the rest.
"""

import numpy as np

from npusim.base.dtypes import Array, DType

HIFLOAT8 = DType("hifloat8", np.dtype(np.uint8), "float", 1)

_EXPONENT_BITS = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
_SIGN, _INFINITY, _NAN = 0x80, 0x6F, 0x80
# Halfway from the largest value to the one that the code of infinity would have.
_OVERFLOW = 1.25 * 2**15


def _magnitude(code: int) -> float:
    bits = f"{code:07b}"
    for prefix, width in _EXPONENT_BITS.items():
        if bits.startswith(prefix):
            field, mantissa = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            # The exponent is a sign and a size, whose leading one is implied.
            exponent = int(f"1{field[1:]}", 2) * (-1 if field[0] == "1" else 1) if width else 0
            return (1 + int(mantissa, 2) / (1 << len(mantissa))) * 2.0**exponent
    return 2.0 ** (code - 23) if code else 0.0


_POSITIVE = np.array([np.inf if n == _INFINITY else _magnitude(n) for n in range(_SIGN)], "f4")
_VALUES = np.concatenate([_POSITIVE, -_POSITIVE])
_VALUES[_NAN] = np.nan
_ASCENDING = np.argsort(_POSITIVE)[:-1].astype(np.uint8)
_MIDPOINTS = (_POSITIVE[_ASCENDING[:-1]] + _POSITIVE[_ASCENDING[1:]]) / 2


def decode(codes: Array) -> Array:
    values: Array = _VALUES[codes.view(np.uint8)]
    return values


def encode(values: Array) -> Array:
    """The nearest finite value, with ties away from zero."""
    codes = _ASCENDING[np.searchsorted(_MIDPOINTS, np.abs(values), side="right")]
    signed = np.where((values < 0) & (codes != 0), codes | _SIGN, codes)
    return np.where(np.isnan(values), _NAN, signed).astype(np.uint8)


def encode_overflowing(values: Array) -> Array:
    """As `encode`, but what is out of range becomes an infinity."""
    codes = encode(values)
    return np.where(np.abs(values) >= _OVERFLOW, codes & _SIGN | _INFINITY, codes)
