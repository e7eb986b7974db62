from itertools import pairwise

import pytest
import torch

from npusim import Device
from npusim.base.errors import RefusedError
from tests.oracle import assert_same, kernel_names, sample, to_numpy


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    ("dtype", "per_token", "bias_dtype", "scales"),
    [
        ("float16", False, None, 300),
        ("float16", False, torch.int32, 1),
        ("bfloat16", False, None, 1),
        ("bfloat16", True, torch.int32, 300),
        ("float16", True, torch.float32, 300),
    ],
)
def test_quantised(product, batch, dtype, per_token, bias_dtype, scales):
    x, w = sample((*batch, 131, 200), torch.int8, 1), sample((200, 300), torch.int8, 2)
    scale, token = sample((scales,), torch.float32, 3) / 1000, sample((131,), torch.float32, 4)
    bias = (sample((300,), torch.float32, 5) * 100).to(bias_dtype or torch.int32)
    expected = x.double() @ w.double() + bias * (bias_dtype == torch.int32)
    expected = expected * scale * (token[:, None] if per_token else 1)
    expected += bias * (bias_dtype == torch.float32)
    device = Device(product)
    x, w, scale, token, bias = (device.upload(t.numpy()) for t in (x, w, scale, token, bias))
    extras = token if per_token else None, bias if bias_dtype else None
    result = device.call("aclnnQuantMatmul", x, w, scale, *extras, dtype)
    assert_same(device, result, expected.to(getattr(torch, dtype)))
    assert kernel_names(device) == ["QuantBatchMatmulV3"]


def test_float8_on_a_950():
    x, w = (sample(s, torch.float32).to(torch.float8_e4m3fn).float() for s in ((40, 64), (64, 48)))
    device = Device("950")
    a, b = (device.upload(t.numpy().astype("float8_e4m3fn")) for t in (x, w))
    scale = device.upload(torch.tensor([0.5]).numpy())
    assert_same(device, device.call("aclnnQuantMatmul", a, b, scale), (x @ w / 2).half())


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("ends", [[100, 100, 101, 700], [0, 0, 0, 5]])
def test_grouped(product, ends):
    shapes = (ends[-1], 70), (4, 70, 1400), (4, 1400)
    x, w, bias = (sample(shape, torch.float32, len(shape)) for shape in shapes)
    parts = [x[a:b] @ w[g] + bias[g] for g, (a, b) in enumerate(pairwise([0, *ends]))]
    device = Device(product)
    x, w, bias = (device.upload(to_numpy(t)) for t in (x, w, bias))
    assert_same(device, device.call("aclnnGroupedMatmul", x, w, ends, bias), torch.cat(parts), 3e-4)


@pytest.mark.parametrize("ends", [[8], [9, 8], [2, 7], [-1, 8], "48"])
def test_a_bad_group_list_is_refused(ends):
    device = Device("a2")
    x, w = device.empty([8, 4], "f16"), device.empty([2, 4, 4], "f16")
    with pytest.raises(RefusedError, match="group_list"):
        device.call("aclnnGroupedMatmul", x, w, ends)


@pytest.mark.parametrize("columns", [6400, 8192])
@pytest.mark.parametrize("rows", [1, 64])
def test_a_thin_product_runs_near_the_rate_of_hbm(rows, columns):
    device = Device("a2", timing_only=True)
    weight = device.empty([columns, 4096], "f16").permute(1, 0)
    device.call("aclnnMatmul", device.empty([rows, 4096], "f16"), weight)
    floor_us = weight.size_bytes / device.product.hbm.bandwidth_bytes_per_s * 1e6
    assert floor_us < device.trace.calls[-1].duration_us < 1.45 * floor_us + 6
