"""PyTorch's fused layers give the CPU's values, and their matmuls run on the cube."""

import copy

import pytest
import torch

from npusim import Device

PADDING = torch.arange(6) >= torch.tensor([[6], [4]])
FUTURE = torch.ones(6, 6, dtype=torch.bool).triu(1)


def on_npu(arguments):
    return {name: value.to("npu") for name, value in arguments.items()}


@pytest.mark.parametrize("masks", [{}, {"src_key_padding_mask": PADDING}, {"src_mask": FUTURE}])
@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_an_encoder_layer_in_eval_mode(masks, norm_first, activation):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(
        32, 4, 64, activation=activation, batch_first=True, norm_first=norm_first
    ).eval()
    x = torch.randn(2, 6, 32)
    with torch.no_grad(), Device("a2") as device:
        found = copy.deepcopy(layer).to("npu")(x.to("npu"), **on_npu(masks)).cpu()
        torch.testing.assert_close(found, layer(x, **masks), atol=1e-4, rtol=1e-4)
    assert device.trace.ops["cube_flops"].sum() >= 2 * 12 * 32 * (4 * 32 + 2 * 64)


@pytest.mark.parametrize("masks", [{}, {"key_padding_mask": PADDING}, {"attn_mask": FUTURE}])
def test_attention_in_eval_mode_gives_its_weights(masks):
    torch.manual_seed(0)
    layer, x = torch.nn.MultiheadAttention(32, 4, batch_first=True).eval(), torch.randn(2, 6, 32)
    with torch.no_grad(), Device("a2"):
        found = copy.deepcopy(layer).to("npu")(*[x.to("npu")] * 3, **on_npu(masks))
        expected = layer(x, x, x, **masks)
        torch.testing.assert_close([t.cpu() for t in found], list(expected), atol=1e-4, rtol=1e-4)


def test_an_encoder_layer_is_no_faster_than_the_cube_allows():
    with torch.no_grad(), Device("a2", timing_only=True) as device, torch.device("npu"):
        layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True).half().eval()
        before_us = device.trace.total_us
        layer(torch.empty(8, 512, 1024, dtype=torch.half))
    # Multiply-adds over 24 cores that each do 4096 a cycle, at 1800 MHz.
    assert device.trace.total_us - before_us > 4096 * 1024 * 13312 / (24 * 4096 * 1800)


def test_matmuls_with_a_sum_or_an_activation():
    torch.manual_seed(0)
    operands = torch.randn(5, 7), torch.randn(3, 5, 4), torch.randn(3, 4, 7)

    def results(bias, left, right):
        activated = torch._addmm_activation(bias[0], left[0], right[0], use_gelu=True)
        return [torch.addbmm(bias, left, right, beta=0.5, alpha=2).cpu(), activated.cpu()]

    with Device("a2") as device:
        found = results(*(operand.to("npu") for operand in operands))
    torch.testing.assert_close(found, results(*operands), atol=1e-4, rtol=1e-4)
    assert "generic" not in set(device.trace.ops["basis"])
