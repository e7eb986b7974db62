import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from npusim.frontends.pytorch import torch_npu

pytestmark = pytest.mark.usefixtures("device")


def test_gradients_pass_through_a_gate_and_a_rotation():
    x, cos, sin = torch.randn(1, 3, 1, 8, requires_grad=True), *torch.randn(2, 1, 1, 1, 4)
    y = functional.silu(x[..., :4]) * x[..., 4:]
    (y * cos + torch.cat([-y[..., 2:], y[..., :2]], -1) * sin).sum().backward()
    moved = x.detach().npu().requires_grad_()
    torch_npu.npu_rotary_mul(torch_npu.npu_swiglu(moved), cos.npu(), sin.npu()).sum().backward()
    assert_close(moved.grad.cpu(), x.grad)


def test_norm_of_a_sum_then_quantised():
    a, b, gamma = torch.randn(3, 8), torch.randn(3, 8), torch.randn(8)
    expected = functional.rms_norm(a + b, (8,), gamma, 1e-6)
    y, _, x = torch_npu.npu_add_rms_norm(a.npu(), b.npu(), gamma.npu())
    assert_close((y.cpu(), x.cpu()), (expected, a + b))
    codes, scale = torch_npu.npu_dynamic_quant(y.half())
    assert (codes.cpu() - y.cpu().half() / scale.cpu()[:, None]).abs().max() < 0.501
