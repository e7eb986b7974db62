"""The 80% intervals of calls and of totals."""

import pytest

from npusim import Device
from npusim.trace.intervals import interval_us


def test_launches_of_one_kernel_err_as_one():
    assert interval_us([("a", 10, 1.25), ("a", 30, 1.25)]) == pytest.approx((32, 50))


def test_errors_of_different_kernels_partly_cancel():
    # Each is off by 5 below and 10 above; a correlation of 0.3 gives the sum 2.6 variances.
    expected = 20 - 5 * 2.6**0.5, 20 + 10 * 2.6**0.5
    assert interval_us([("a", 10, 2), ("b", 10, 2)]) == pytest.approx(expected)


def entry(product, op):
    device = Device(product, timing_only=True)
    device.call(op, device.empty([1 << 20], "float16"))
    summary = device.trace.summary()
    (found,) = summary["ops"]
    assert (summary["total_low_us"], summary["total_high_us"]) == (
        found["low_us"],
        found["high_us"],
    )
    assert found["low_us"] < found["duration_us"] < found["high_us"]
    return found["high_us"] / found["low_us"], found["calibrated"]


def test_an_interval_widens_as_the_evidence_thins():
    measured, unmeasured = entry("910b2", "aclnnMish"), entry("910b2", "aclnnTanh")
    assert (measured[1], unmeasured[1]) == (True, False)
    assert measured[0] < unmeasured[0]
    assert measured[0] < entry("910b3", "aclnnMish")[0] < entry("910", "aclnnMish")[0]
