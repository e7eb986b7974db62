import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import npusim
from npusim.base.errors import InputError, RefusedError


@pytest.fixture(autouse=True)
def leaves_no_memory(device):
    yield
    assert device.memory.allocated_bytes == 0


def grid(dtype=np.float32):
    return np.arange(24).astype(dtype).reshape(4, 6)


def record_field():
    records = np.zeros((4, 6), [("tag", "u1"), ("value", "f4")])
    records["value"] = grid()
    return records["value"]


LAYOUTS = {
    "dense": grid,
    "stepped": lambda: grid()[1:, ::2],
    "reversed": lambda: grid()[::-1, ::-2],
    "fortran": lambda: np.asfortranarray(grid()),
    "big-endian": lambda: grid(">f4").T,
    "record field": record_field,
    "bfloat16": lambda: grid(ml_dtypes.bfloat16),
    "no axes": lambda: np.array(3, np.float32),
    "empty": lambda: grid()[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_read_and_written(layout):
    x = LAYOUTS[layout]()
    expected = x.astype(np.float32) + 2
    result = npusim.call("aclnnAdds", x, other=2.0)
    assert result.shape == x.shape
    assert np.array_equal(result, expected)
    assert npusim.call("aclnnInplaceAdds", x, 2.0) is x
    assert np.array_equal(x, expected)


@pytest.mark.parametrize(
    "x", [grid().T, grid()[:, ::2], grid()[::-1], np.broadcast_to(grid()[0], (4, 6))]
)
def test_a_view_costs_its_extra_kernel(device, x):
    for array in (x, x.copy(order="C")):
        assert np.array_equal(npusim.call("aclnnPowTensorScalar", array, 2), x * x)
    strided, dense = device.trace.calls
    assert len(strided.kernels) > len(dense.kernels) == 1


def test_out_is_written_and_its_neighbours_are_not():
    whole = np.zeros((4, 12), np.float32)
    out = whole[:, ::2]
    assert npusim.call("aclnnAdd", grid(), grid(), out=out) is out
    assert np.array_equal(out, 2 * grid())
    assert not whole[:, 1::2].any()


def test_arrays_that_overlap_on_the_host_overlap_on_the_device(device):
    x = grid()
    npusim.call("aclnnAdd", x[:3], x[1:])
    first, second = device.trace.calls[0].arguments.values()
    assert second.address - first.address == 24


def test_lists_in_and_out():
    xs = [grid() + 1, np.ones(3, np.float32)]
    results = npusim.call("aclnnForeachAddcdivScalar", xs, xs, xs, scalar=0.5)
    assert all(np.array_equal(y, x + 0.5) for x, y in zip(xs, results, strict=True))
    npusim.call("aclnnForeachAddcdivScalar", xs, xs, xs, np.float32([2]), out=xs)
    assert xs[1].tolist() == [3, 3, 3]


def test_refusals_raise_and_leave_no_trace(device):
    with pytest.raises(RefusedError) as refusal:
        npusim.call("aclnnInplaceAdds", grid(np.int32), 0.5)
    assert refusal.value.status == 161002
    with pytest.raises(InputError, match="read-only"):
        npusim.call("aclnnInplaceAdds", np.frombuffer(bytes(8), np.float32), 1)
    with pytest.raises(InputError, match="dtype"):
        npusim.call("aclnnAdd", grid(), np.array(["a"]))
    with pytest.raises(InputError, match="aclnnAdds"):
        npusim.call("aclnnAddss", grid(), 1)
    with pytest.raises(InputError):
        npusim.call("aclnnAdds", [1.0, 2.0], 1)
    assert not device.trace.calls


def test_tiling_reaches_the_op(device):
    npusim.call("aclnnAdds", np.ones(1 << 16, np.float32), 1, tiling=npusim.Tiling(cores=2))
    assert device.trace.ops.block_dim.tolist() == [2]


def test_timing_only_gives_none_and_changes_nothing():
    x = grid()
    with npusim.Device(timing_only=True) as device:
        assert npusim.call("aclnnInplaceAdds", x, 1) is None
    assert np.array_equal(x, grid())
    assert device.trace.total_us > 0


def test_another_library_s_array_is_refused_by_name(device):
    with pytest.raises(InputError, match=r"takes NumPy arrays, not a pandas\.Series; convert"):
        npusim.call("aclnnAdd", np.ones(2), other=pd.Series([1.0, 2.0]))
