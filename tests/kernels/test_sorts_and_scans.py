"""Sorts, scans, losses and channel norms follow their mechanisms, and rows have no cliffs."""

from itertools import pairwise

import pytest
import torch
from torch.nn import functional as F

import npusim
import npusim.frontends.pytorch.torch_npu

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run(op, *shapes, product="a2", dtype="float16", **arguments):
    """A shape may come with a dtype of its own, as a tuple."""
    device = npusim.Device(product, timing_only=True)
    tensors = [device.empty(*s) if type(s) is tuple else device.empty(s, dtype) for s in shapes]
    device.call(op, *tensors, **arguments)
    return device.trace.calls[-1]


def names(call):
    return [kernel.name for kernel in call.kernels]


def indexed(op, shape, result=None, **options):
    return run(op, shape, result or shape, (result or shape, "int64"), **options)


def test_a_sort_takes_its_axis_last_and_a_scan_on_an_a2_first():
    around = ["Transpose", "Transpose", "Cast"]
    assert names(indexed("aclnnSort", [64, 96])) == ["Sort", "Cast"]
    assert names(indexed("aclnnSort", [64, 96], dim=0)) == ["Transpose", "Sort", *around]
    assert names(indexed("aclnnCummin", [64, 96], dim=0)) == ["Cummin", "Cast"]
    assert names(indexed("aclnnCummin", [64, 96])) == ["Transpose", "Cummin", *around]


def test_a_scan_on_an_a2_takes_a_time_for_each_line_whatever_its_width():
    short, long, wide = (
        indexed("aclnnCummin", shape, dim=0).kernels[0].duration_us
        for shape in ([1000, 1024], [2000, 1024], [1000, 2048])
    )
    assert long / short == pytest.approx(2, rel=0.05)
    assert wide / short == pytest.approx(1, rel=0.1)


def test_the_ai_cpu_keeps_a_heap_for_integers():
    """A row has 1000 comparisons, and a heap of one has no levels."""
    call = indexed("aclnnTopk", [600, 1000], [600, 1], dtype="int32")
    aicpu = npusim.load_product("a2").aicpu
    assert call.duration_us == pytest.approx(aicpu.launch_us + 100_000 * aicpu.element_us, rel=0.02)


def test_the_loss_reads_one_element_of_each_row():
    narrow, wide = (
        run("aclnnNLLLoss", [4096, n], ([4096], "int64"), [4096], [n], dtype="float32").duration_us
        for n in (1024, 65536)
    )
    assert wide == pytest.approx(narrow, rel=0.1)


def test_a_group_stays_on_one_core():
    shape = [1, 32, 256, 256]
    one, many = (run("aclnnGroupNorm", shape, shape, group=n).duration_us for n in (1, 32))
    assert one > 5 * many


def test_rms_norm_grows_smoothly_with_its_rows():
    times = [run("aclnnRmsNorm", [4096, n], [n]).duration_us for n in range(896, 2400, 64)]
    assert all(0.9 < after / before < 1.25 for before, after in pairwise(times))


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_sum_over_one_row_takes_about_that_over_two(product, dim):
    one, two = (
        run("aclnnReduceSum", [rows, 131072], product=product, dim=[dim]).duration_us
        for rows in (1, 2)
    )
    assert 0.6 < one / two < 1.15


def _loss_gradient(x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(F.nll_loss(x, torch.arange(8).to(x.device)), x)[0]


IN_PYTORCH = {
    "aclnnTopk": lambda x: x.topk(3, dim=0)[1],
    "aclnnSort": lambda x: x.t().sort(stable=True)[0] + x.argsort().t(),
    "aclnnCumsum": lambda x: (x > 0).cumsum(1) + x.clone().cumsum_(0) + x[0, 0].cumsum(0),
    "aclnnCumprod": lambda x: x.cumprod(0),
    "aclnnCummin": lambda x: x.cummin(1)[1],
    "aclnnCummax": lambda x: x.cummax(0)[0],
    "aclnnGroupNorm": lambda x: F.group_norm(x.view(2, 4, 16), 2),
    "aclnnBatchNorm": lambda x: F.batch_norm(x, x[0].clone(), x[1].abs()),
    "aclnnNLLLoss": _loss_gradient,
    "aclnnNLLLossBackward": _loss_gradient,
    "aclnnGcd": lambda x: torch.gcd((x * 99).int(), (x[0] * 99).int()),
}


@pytest.mark.parametrize("timing_only", [False, True])
@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("op", IN_PYTORCH)
def test_pytorch_reaches_the_model(op, product, timing_only):
    x = torch.randn(8, 16, generator=torch.Generator().manual_seed(0))
    with npusim.Device(product, timing_only=timing_only) as device:
        result = IN_PYTORCH[op](x.to("npu"))
        if not timing_only:
            torch.testing.assert_close(result.cpu(), IN_PYTORCH[op](x))
    assert op in {call.op for call in device.trace.calls}
