"""The Transpose kernel's tilings."""

import numpy as np
import pytest

from npusim import Device


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("dtype", ["int8", "float16", "int64"])
@pytest.mark.parametrize(
    ("shape", "order"),
    [((301, 259), (1, 0)), ((3, 5, 7, 33), (3, 2, 1, 0)), ((9, 10, 64), (1, 0, 2))],
)
def test_values_match_numpy(product, dtype, shape, order):
    values = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    device = Device(product)
    result = device.call("aclnnPermute", device.upload(values), order)
    np.testing.assert_array_equal(device.read(result), values.transpose(order))


@pytest.mark.parametrize("product", ["a2", "950"])
def test_the_shortcut_agrees_with_a_full_run(product):
    def duration_us(shortcuts):
        device = Device(product, timing_only=True, shortcuts=shortcuts)
        device.call("aclnnPermute", device.empty([3001, 2048], "float16"), (1, 0))
        assert not device.trace.hazards
        return device.trace.calls[0].duration_us

    assert duration_us(True) == pytest.approx(duration_us(False), rel=0.03)
