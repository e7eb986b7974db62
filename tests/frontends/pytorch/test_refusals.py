"""What the chip refuses is an error under PyTorch too, and not a generic op."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import npusim

REFUSED = {
    "a copy of 10 dimensions": lambda x: x.view([2] * 10).transpose(0, 5).contiguous(),
    "a cast to float8": lambda x: x.to(torch.float8_e4m3fn),
    "an elementwise op": lambda x: F.gelu(x.double()),
    "an op in place": lambda x: F.silu(x.double(), inplace=True),
    "a matmul": lambda x: x.long() @ x.long(),
    "the parts of a fused op": lambda x: F.linear(x.double(), x.double()),
    "the parts of a list op": lambda x: torch._foreach_exp([x.short().int()]),
    "a reduction": lambda x: x.int().max(0),
    "an op that gives timing alone": lambda x: F.avg_pool2d(x.double()[None], 2),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_on_an_a2(name):
    with npusim.Device("a2"), pytest.raises(RuntimeError, match="161002"):
        REFUSED[name](torch.ones(32, 32).to("npu"))


def test_a_generic_op_needs_a_dtype_that_the_product_has():
    with npusim.Device("910"), pytest.raises(RuntimeError, match="is bfloat16; on 910"):
        torch.ones(4, dtype=torch.bfloat16).to("npu").atan()


def test_list_and_fused_ops_fall_back_to_their_parts():
    def run(x):
        row = x.float().requires_grad_()
        norm = F.rms_norm(row, (4,), torch.ones_like(row))
        (gradient,) = torch.autograd.grad(norm[0], row)
        torch._foreach_add_([x], 1)
        wide = F.rms_norm(x.double(), (4,))
        return [t.cpu() for t in (*torch._foreach_mul([x], [x]), gradient, wide, (x > 1).cumsum(0))]

    with npusim.Device("a2"):
        assert_close(run(torch.arange(4).to("npu")), run(torch.arange(4)))
