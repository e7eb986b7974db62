"""What the chip refuses is an error under PyTorch too, and not a generic op."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import npusim


def double(x):
    return x.to(x.device, torch.float64)


REFUSED = {
    "a copy of 10 dimensions": lambda x: x.view([2] * 10).transpose(0, 5).contiguous(),
    "a cast to float8": lambda x: x.to(torch.float8_e4m3fn),
    "an elementwise op": lambda x: F.gelu(double(x)),
    "an op in place": lambda x: F.silu(double(x), inplace=True),
    "a matmul": lambda x: x.long() @ x.long(),
    "the parts of a fused op": lambda x: F.linear(double(x), double(x)),
    "the parts of a list op": lambda x: torch._foreach_exp([x.short().int()]),
    "a reduction": lambda x: x.int().max(0),
    "an op that gives timing alone": lambda x: F.avg_pool2d(double(x)[None], 2),
    "an op that only its plain form takes": lambda x: double(x).sin_(),
    "a cast into out": lambda x: torch.tanh(x, out=double(x)),
    "a cast into an out that is resized": lambda x: torch.tanh(x, out=double(x)[:0]),
    "dtypes that do not go together": lambda x: F.group_norm(x.bfloat16(), 2, x[0], x[0]),
    "a resize of bytes": lambda x: F.interpolate(x.byte()[None, None], 8, mode="bilinear"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_on_an_a2(name):
    with npusim.Device("a2"), pytest.raises(RuntimeError, match="161002"):
        REFUSED[name](torch.ones(32, 32).to("npu"))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.chalf(),
        lambda x: x.to_sparse(),
        lambda x: x.cpu().to_sparse().npu(),
        lambda x: x.cpu().to_sparse_csr().npu(),
        lambda x: torch.sparse_coo_tensor(x.long(), x[0], (2, 2), check_invariants=False),
    ],
)
@pytest.mark.filterwarnings("ignore:ComplexHalf", "ignore:Sparse CSR")
def test_what_npusim_lacks_is_not_blamed_on_the_chip(make):
    with npusim.Device("a2"), pytest.raises(NotImplementedError, match="npusim has no"):
        make(torch.ones(2, 2).npu())


def test_a_loss_over_pixels_is_taken():
    scores, classes = torch.arange(48.0).view(2, 3, 2, 4).sin(), torch.arange(16).view(2, 2, 4) % 3
    with npusim.Device("a2"):
        loss = F.cross_entropy(scores.npu(), classes.npu()).cpu()
    assert_close(loss, F.cross_entropy(scores, classes))


def test_a_generic_op_needs_a_dtype_that_the_product_has():
    with npusim.Device("910"), pytest.raises(RuntimeError, match="is bfloat16; on 910"):
        torch.ones(4, dtype=torch.bfloat16).to("npu").atan()


def test_list_and_fused_ops_fall_back_to_their_parts():
    def run(x):
        row = x.float().requires_grad_()
        norm = F.rms_norm(row, (4,), torch.ones_like(row))
        (gradient,) = torch.autograd.grad(norm[0], row)
        torch._foreach_add_([x], 1)
        wide = F.rms_norm(double(x), (4,))
        return [t.cpu() for t in (*torch._foreach_mul([x], [x]), gradient, wide, (x > 1).cumsum(0))]

    with npusim.Device("a2"):
        assert_close(run(torch.arange(4).to("npu")), run(torch.arange(4)))
