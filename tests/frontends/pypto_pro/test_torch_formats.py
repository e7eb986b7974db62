"""What torch_npu offers to kernels: NZ tensors and scale words."""

import pytest
import torch

import npusim
from npusim.base.errors import NpusimWarning
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parameters import ArgumentError
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from npusim.frontends.pytorch import torch_npu


@pl.jit
def copy(x: pl.Tensor[[16, 16], pl.DT_FP32], y: pl.Tensor[[16, 16], pl.DT_FP32, pl.NZ]):
    kind = pl.TileType([16, 16], pl.DT_FP32)
    tile = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).next()
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.store(y, tile, [0, 0])


def test_a_tensor_cast_to_nz_reads_back_in_its_logical_order():
    x = torch.arange(256.0).reshape(16, 16)
    with npusim.Device("950"):
        raw = torch.zeros(16, 16).npu()
        labelled = torch_npu.npu_format_cast(raw, 29)
        assert [torch_npu.get_npu_format(t) for t in (raw, labelled)] == [2, 29]
        copy(x.npu(), raw)
        copy(x.npu(), labelled)
        assert torch.equal(labelled.cpu(), x)
        assert torch.equal(raw.cpu().reshape(32, 8), torch.cat([x[:, :8], x[:, 8:]]))


def test_a_fault_of_the_kernel_is_reported_before_cpu_tensors():
    @pl.jit
    def faulty(x: pl.Tensor[[16, 16], pl.DT_FP32]):
        pl.load(pl.make_tile(pl.TileType([16, 16], pl.DT_FP32), addr=0), x, [0, 0], order=[0, 5])

    x = torch.zeros(16, 16)
    with npusim.Device("950") as device:
        with pytest.raises(ParserSyntaxError, match="two axes"):
            faulty(x)
        with pytest.raises(ArgumentError, match="is on cpu"):
            copy(x, x)
    assert device.trace.ops.empty


def test_a_view_loses_its_strides_with_a_warning():
    x = torch.arange(256.0).reshape(16, 16)
    with npusim.Device("950"):
        y = torch_npu.npu_format_cast(torch.zeros(16, 16).npu(), 29)
        with pytest.warns(NpusimWarning, match="'x' is not contiguous"):
            copy(x.npu().T, y)
        assert torch.equal(y.cpu(), x)


def test_scale_words():
    scales, signed = torch.tensor([2.0, -0.3]), 1 << 46
    # As float32, -0.3 is 0xBE99999A.
    cut = torch_npu.npu_trans_quant_param(scales)
    assert cut.tolist() == [signed | 0x40000000, signed | 0xBE998000]
    rounded = torch_npu.npu_trans_quant_param(scales, torch.tensor([-1.0]), round_mode=1)
    assert rounded[1] == signed | 0x1FF << 37 | 0xBE99A000
