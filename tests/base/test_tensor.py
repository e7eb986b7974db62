import numpy as np
import pytest

from npusim.base.dtypes import BFLOAT16, FLOAT16, FLOAT32, dtype_of
from npusim.base.errors import InputError
from npusim.base.tensor import Scalar, Tensor

MATRIX = Tensor.at(1000, FLOAT32, (4, 6))


def test_dtypes_answer_to_each_ecosystems_names():
    assert {dtype_of(s) for s in ("half", "torch.float16", "ACL_FLOAT16", np.float16)} == {FLOAT16}
    assert dtype_of("DT_BF16") is BFLOAT16
    with pytest.raises(InputError, match="Did you mean 'float32'"):
        dtype_of("flaot32")


def test_a_column_band_spans_more_than_it_holds():
    band = MATRIX.narrow(1, 2, 3)
    assert band.span == (1008, 1000 + (3 * 6 + 5) * 4)
    assert (band.footprint_bytes, band.origin, band.is_contiguous) == (48, 1000, False)


def test_a_broadcast_view_counts_its_bytes_once():
    wide = MATRIX.select(0, 1).expand((10, 6))
    assert (wide.address, wide.size_bytes, wide.footprint_bytes) == (1024, 240, 24)


def test_a_reversed_view_reaches_below_its_address():
    assert MATRIX.view((4,), (-1,), 3).span == (1000, 1016)


def test_python_numbers_take_pytorchs_dtypes():
    names = [Scalar.of(value).dtype.name for value in (True, 1, 1.0, 1j, np.int8(1))]
    assert names == ["bool", "int64", "float64", "complex128", "int8"]
    with pytest.raises(InputError, match="does not fit int64"):
        Scalar.of(2**63)
