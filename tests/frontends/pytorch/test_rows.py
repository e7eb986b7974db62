"""Reductions, softmax and norms reach their op models, and give the CPU's values."""

import pytest
import torch
from torch.nn import functional

from npusim import Device
from npusim.frontends.pytorch import activate
from tests.oracle import sample

CALLS = [
    ("aclnnReduceSum", lambda x: x.sum()),
    ("aclnnReduceSum", lambda x: x.sum((0, 2), keepdim=True)),
    ("aclnnReduceSum", lambda x: x.transpose(0, 2).sum(1, dtype=torch.float64)),
    ("aclnnReduceSum", lambda x: x[:0].sum(0)),
    ("aclnnReduceSum", lambda x: torch.sum(x, 1, out=x.new_empty(3, 19, dtype=torch.float64))),
    ("aclnnMean", lambda x: x.mean()),
    ("aclnnMean", lambda x: x.mean(-1, keepdim=True)),
    ("aclnnProd", lambda x: x[0, 0].prod()),
    ("aclnnProdDim", lambda x: x.prod(0)),
    ("aclnnLinalgVectorNorm", lambda x: x.norm()),
    ("aclnnLinalgVectorNorm", lambda x: torch.linalg.vector_norm(x, 1, (0, 1))),
    ("aclnnAmax", lambda x: x.amax((1, 2))),
    ("aclnnAmin", lambda x: x.amin()),
    ("aclnnMax", lambda x: x.max()),
    ("aclnnMin", lambda x: x.min()),
    ("aclnnMaxDim", lambda x: x.max(1)),
    ("aclnnMinDim", lambda x: x.min(-1, keepdim=True)),
    ("aclnnArgMax", lambda x: x.transpose(0, 1).argmax()),
    ("aclnnArgMin", lambda x: x.argmin(1)),
    ("aclnnAny", lambda x: x.any()),
    ("aclnnAll", lambda x: x.bool().all((0, 1))),
    ("aclnnVarCorrection", lambda x: x.var(1)),
    ("aclnnStd", lambda x: x.std(correction=0)),
    ("aclnnVarMean", lambda x: torch.var_mean(x, (1, 2), keepdim=True)),
    ("aclnnStdMeanCorrection", lambda x: torch.std_mean(x, 0)),
    ("aclnnSoftmax", lambda x: x.half().softmax(1, dtype=torch.float32)),
    ("aclnnLogSoftmax", lambda x: x.log_softmax(-1)),
    ("SafeSoftmax", lambda x: torch.ops.aten._safe_softmax(x, 1)),
    ("aclnnLayerNorm", lambda x: functional.layer_norm(x.bfloat16(), (5, 19))),
    ("aclnnLayerNorm", lambda x: functional.layer_norm(x, (19,), None, x[0, 0])),
    ("aclnnRmsNorm", lambda x: torch._fused_rms_norm(x, (19,), x[0, 0], 1e-3)[0]),
    (
        "aclnnRmsNorm",
        lambda x: torch._fused_rms_norm((x / 1000).bfloat16(), (5, 19), None, None)[0],
    ),
]


@pytest.fixture
def npu():
    activate()
    with Device("a2") as device:
        yield device
    assert device.trace.hazards == []


def modelled(device):
    return {call.op for call in device.trace.calls if call.basis == "modelled"}


@pytest.mark.parametrize(("op", "function"), CALLS)
def test_values(npu, op, function):
    x = sample((3, 5, 19), torch.float32)
    torch.testing.assert_close(function(x.npu()), function(x), check_device=False)
    assert op in modelled(npu)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("aclnnSoftmaxBackward", lambda x, w, b: x.softmax(0)),
        ("aclnnLogSoftmaxBackward", lambda x, w, b: x.log_softmax(1)),
        ("aclnnLayerNormBackward", lambda x, w, b: functional.layer_norm(x, (19,), w, b)),
        ("aclnnLayerNormBackward", lambda x, w, b: functional.layer_norm(x, (19,))),
        ("aclnnLayerNormBackward", lambda x, w, b: functional.layer_norm(x.detach(), (19,), w)),
        ("aclnnRmsNormGrad", lambda x, w, b: torch._fused_rms_norm(x, (19,), w, None)[0]),
        ("aclnnRmsNormGrad", lambda x, w, b: torch._fused_rms_norm(x, (19,), None, None)[0]),
    ],
)
def test_gradients(npu, op, function):
    def gradients(device):
        shapes = [(6, 19), (19,), (19,), (6, 19)]
        *leaves, dy = (sample(s, torch.float32, n).to(device) for n, s in enumerate(shapes))
        function(*(leaf.requires_grad_() for leaf in leaves)).backward(dy)
        return [leaf.grad for leaf in leaves]

    torch.testing.assert_close(gradients("npu"), gradients("cpu"), check_device=False)
    assert op in modelled(npu)


def test_the_gradient_of_rms_norm(npu):
    x, dy, w = (sample(s, torch.float32, n) for n, s in enumerate([(6, 19), (6, 19), (19,)]))
    _, rstd = torch.ops.aten._fused_rms_norm(x.npu(), [19], w.npu(), None)
    backward = torch.ops.aten._fused_rms_norm_backward
    actual = backward(dy.npu(), x.npu(), [19], rstd, w.npu(), [True, True])
    y = functional.rms_norm(x.requires_grad_(), [19], w.requires_grad_())
    torch.testing.assert_close(actual, torch.autograd.grad(y, [x, w], dy), check_device=False)
    assert "aclnnRmsNormGrad" in modelled(npu)


def test_what_no_op_takes_is_left_to_pytorch(npu):
    z = sample((4, 3), torch.complex64)
    torch.testing.assert_close(z.npu().sum(0).cpu(), z.sum(0))
    assert z.real.contiguous().npu().any(dim=()).shape == (4, 3)
    with pytest.raises(IndexError, match="Dimension out of range"):
        torch.ones(3).npu().sum(1)
