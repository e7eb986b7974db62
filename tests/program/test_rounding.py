import ml_dtypes
import numpy as np
import pytest

from npusim.base import dtypes as dt
from npusim.program.meanings.rounding import convert

HALVES = [-2.5, -1.5, -0.5, -0.25, 0.5, 1.5, 2.5, 2.75]
WHOLES = {
    "CAST_NONE": [-2, -2, 0, 0, 0, 2, 2, 3],
    "CAST_RINT": [-2, -2, 0, 0, 0, 2, 2, 3],
    "CAST_ROUND": [-3, -2, -1, 0, 1, 2, 3, 3],
    "CAST_FLOOR": [-3, -2, -1, -1, 0, 1, 2, 2],
    "CAST_CEIL": [-2, -1, 0, 0, 1, 2, 3, 3],
    "CAST_TRUNC": [-2, -1, 0, 0, 0, 1, 2, 2],
    "CAST_ODD": [-3, -1, -1, -1, 1, 1, 3, 3],
}


@pytest.mark.parametrize("mode", WHOLES)
def test_floats_round_to_integers(mode):
    assert convert(np.float32(HALVES), dt.INT32, mode).tolist() == WHOLES[mode]


@pytest.mark.parametrize("mode", WHOLES)
@pytest.mark.parametrize("dtype", [dt.FLOAT16, dt.BFLOAT16, dt.FLOAT8_E4M3, dt.FLOAT8_E5M2])
def test_narrowing_picks_the_right_neighbour(dtype, mode):
    top = np.array(ml_dtypes.finfo(dtype.numpy).max).view(f"u{dtype.size_bytes}")
    grid = np.arange(top + 1, dtype=top.dtype).view(dtype.numpy).astype(np.float64)
    low, high, is_odd = grid[:-1], grid[1:], np.arange(top) % 2 == 1
    for fraction in (0.25, 0.5, 0.75):
        for sign in (1, -1):
            nearest_even = is_odd if fraction == 0.5 else fraction > 0.5
            goes_out = {
                "CAST_ROUND": fraction >= 0.5,
                "CAST_FLOOR": sign < 0,
                "CAST_CEIL": sign > 0,
                "CAST_TRUNC": False,
                "CAST_ODD": ~is_odd,
            }.get(mode, nearest_even)
            values = (sign * (low + (high - low) * fraction)).astype(np.float32)
            found = convert(values, dtype, mode).astype(np.float64)
            np.testing.assert_array_equal(found, sign * np.where(goes_out, high, low))


@pytest.mark.parametrize(
    ("values", "dtype", "mode", "saturate", "expected"),
    [
        (np.float32([300, -300, np.nan]), dt.INT8, "RINT", True, [127, -128, 0]),
        (np.float32([300, -300]), dt.INT8, "RINT", False, [44, -44]),
        (np.float32([1e30, -np.inf]), dt.INT64, "RINT", True, [2**63 - 1, -(2**63)]),
        (np.int32([-5, 70000]), dt.UINT16, "NONE", True, [0, 65535]),
        (np.int32([-5, 70000]), dt.UINT16, "NONE", False, [65531, 4464]),
        (np.float32([1e6, -1e6]), dt.FLOAT16, "ROUND", False, [np.inf, -np.inf]),
        (np.float32([1e6, -1e6]), dt.FLOAT16, "FLOOR", False, [65504, -np.inf]),
        (np.float32([1e6, np.inf]), dt.FLOAT16, "TRUNC", False, [65504, np.inf]),
        (np.float32([1e6, -np.inf]), dt.FLOAT16, "RINT", True, [65504, -65504]),
        (np.int32([2**24 + 1]), dt.FLOAT32, "ROUND", False, [2**24 + 2]),
        (np.int64([2**60 + 1, -(2**60) - 1]), dt.FLOAT32, "CEIL", False, [2**60 + 2**37, -(2**60)]),
    ],
)
def test_the_edges_of_a_range(values, dtype, mode, saturate, expected):
    assert convert(values, dtype, mode, saturate).tolist() == expected
