"""Kernels of one class that do the same work take about the same time.

No size is between 4,096 and about 30,000 elements. There the published tiling of Pows on an A2
starts every core and that of Mul only a few, and starting cores is most of the time.
"""

import pytest

from npusim import Device

PAIRS = {
    "Tril and Triu": (("aclnnTril", 1), ("aclnnTriu", 1)),
    "Sub and Minimum": (("aclnnSub", 2), ("aclnnMinimum", 2)),
    "Pow by 2 and Mul": (("aclnnPowTensorScalar", 1, 2), ("aclnnMuls", 1, 2)),
}


def time_us(product, shape, op, tensors, *scalars):
    device = Device(product, timing_only=True)
    device.call(op, *(device.empty(shape, "float16") for _ in range(tensors)), *scalars)
    return device.trace.total_us


@pytest.mark.parametrize("product", ["910b2", "950pr"])
@pytest.mark.parametrize("shape", [(32, 32), (256, 256), (1024, 1024), (8192, 8192)])
@pytest.mark.parametrize("pair", PAIRS)
def test_within_thirty_percent(product, shape, pair):
    quicker_us, slower_us = sorted(time_us(product, shape, *call) for call in PAIRS[pair])
    assert slower_us <= 1.3 * quicker_us
