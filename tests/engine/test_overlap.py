import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.base.dtypes import FLOAT16, INT8
from npusim.base.tensor import Tensor
from npusim.engine.overlap import shared_bytes

views = st.builds(
    Tensor.at,
    st.integers(100, 120),
    st.sampled_from([INT8, FLOAT16]),
    st.tuples(st.integers(1, 4), st.integers(1, 4)),
    st.tuples(st.integers(-8, 8), st.integers(0, 3)),
)


def bytes_of(view):
    size = view.dtype.size_bytes
    starts = (view.address + size * np.dot(i, view.strides) for i in np.ndindex(view.shape))
    return {start + byte for start in starts for byte in range(size)}


@settings(max_examples=300)
@given(views, views)
def test_views_overlap_exactly_when_they_share_a_byte(a, b):
    common, found = bytes_of(a) & bytes_of(b), shared_bytes(a, b)
    assert bool(found) == bool(common)
    assert all(found[0] <= byte < found[1] for byte in common)
