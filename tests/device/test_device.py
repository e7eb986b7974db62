import numpy as np
import pytest

from npusim import Device
from npusim.base.dtypes import DTYPES
from npusim.base.errors import InputError, NoDataError, OutOfMemoryError
from npusim.calibration.microbenchmarks import add_kernel
from npusim.device import current_device


def test_the_innermost_device_is_current():
    default = current_device()
    with Device("a3") as outer:
        with pytest.raises(KeyError), Device("950") as inner:
            assert current_device() is inner
            raise KeyError
        assert current_device() is outer
    assert current_device() is default


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_dtype_comes_back_as_it_was_uploaded(shape):
    device = Device()
    for dtype in DTYPES.values():
        values = np.arange(np.prod(shape)).reshape(shape).astype(dtype.numpy)
        back = device.read(device.upload(values))
        assert (back.dtype, back.shape, back.tobytes()) == (values.dtype, shape, values.tobytes())


def test_views_share_bytes_and_a_read_is_a_copy():
    device = Device()
    matrix = device.upload(np.zeros((2, 3), np.int32))
    before = device.read(matrix)
    device.write(matrix.permute(1, 0).select(0, 1), np.array([7, 8]))
    assert device.read(matrix).tolist() == [[0, 7, 0], [0, 8, 0]]
    assert not before.any()


@pytest.mark.parametrize("timing_only", [False, True])
def test_hbm_runs_out_and_a_freed_block_is_reused(timing_only):
    device = Device("910b4", timing_only=timing_only)
    everything = device.empty([32 << 30], "int8")
    with pytest.raises(OutOfMemoryError, match="910b4 has 32 GiB of HBM") as caught:
        device.empty([1], "int8")
    assert caught.value.status == 207001
    device.free(everything)
    assert device.empty([32 << 30], "int8").address == everything.address


def test_a_negative_length_and_a_second_free_are_bad_input():
    device = Device()
    with pytest.raises(InputError, match="negative"):
        device.empty([-2, -2], "int8")
    device.free(x := device.empty([1], "int8"))
    with pytest.raises(InputError, match="not the start of an allocated block"):
        device.free(x)


def test_a_timing_only_device_has_no_values():
    device = Device(timing_only=True)
    with pytest.raises(NoDataError):
        device.read(device.upload(np.ones(3)))


def test_warming_fills_l2_and_a_host_write_empties_it():
    device, values = Device(), np.ones(1024, np.float32)
    x, y, z = (device.upload(values) for _ in range(3))
    kernel = add_kernel(x, y, z, cores=1, tile_elements=512)
    device.warm(x)
    device.launch(kernel)
    device.launch(kernel)
    device.write(x, values)
    device.launch(kernel)
    assert list(device.trace.ops["hbm_read_bytes"]) == [4096, 0, 4096]
    assert device.trace.total_us == pytest.approx(device.trace.ops["duration_us"].sum())
