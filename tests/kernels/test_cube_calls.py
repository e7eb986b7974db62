"""Whole convolution calls, fused grouped matmuls and sparse attention."""

import csv
from dataclasses import replace

import pytest
import torch

import npusim
from npusim.frontends.profile import estimate_rows, read_profile
from tests.kernels.cases import FEATURES, FILTER, HEADER, IMAGE, T, cells

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def estimate(tmp_path):
    def run(kernel, inputs, outputs, product="a2", cache="cold", **attrs):
        path = tmp_path / "kernel_details.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([HEADER, cells("", kernel, inputs, outputs, attrs)])
        rows = [replace(row, cache=cache, context=1024) for row in read_profile(path)]
        (found,) = estimate_rows(rows, npusim.load_product(product))
        assert found.basis == "modelled", found.call.notes if found.call else found.reason
        return found.call

    return run


def names(call):
    return " ".join(kernel.name for kernel in call.kernels)


def flops(call):
    return sum(kernel.cube_flops for kernel in call.kernels)


def test_a_benchmark_of_a_convolution_is_the_call_that_pytorch_makes(estimate):
    with npusim.Device("a2", timing_only=True) as device:
        operands = (torch.empty(t.shape, dtype=torch.half, device="npu") for t in (IMAGE, FILTER))
        torch.conv2d(*operands)
    call, row = device.trace.calls[-1], estimate("Conv2D", [IMAGE, FILTER], [FEATURES])
    assert names(call) == names(row) == "TransData MemSet TransData Conv2D"
    assert call.duration_us == pytest.approx(row.duration_us)
    assert names(estimate("Conv2D", [IMAGE, FILTER], [FEATURES], cache=None)) == "Conv2D"
    assert names(estimate("Conv2D", [IMAGE, FILTER], [FEATURES], "950")) == "Conv2D"


@pytest.mark.parametrize("product", ["a2", "950"])
def test_a_transposed_convolution_trains_alike(product):
    layer, x = torch.nn.ConvTranspose2d(32, 16, 3, bias=False), torch.randn(2, 32, 6, 6)
    expected = layer(x).detach()
    with npusim.Device(product) as device:
        found = layer.to("npu")(x.to("npu").requires_grad_())
        torch.testing.assert_close(found.detach().cpu(), expected)
        found.sum().backward()
    calls = {call.op: call for call in device.trace.calls}
    assert "Conv2DBackpropInput" in names(calls["aclnnConvolution"])
    assert flops(calls["aclnnConvolution"]) == 2 * (2 * 8 * 8) * 32 * 16 * 9
    assert flops(calls["aclnnConvolutionBackward"]) == 2 * 2 * (2 * 6 * 6) * 32 * 16 * 9


def test_swiglu_multiplies_only_the_rows_of_its_groups(estimate):
    inputs = [T((64, 256), "int8"), T((2, 256, 512), "int8")]
    inputs += [T((2, 512), "float32"), T((64,), "float32")]
    outputs = [T((64, 256), "int8"), T((64,), "float32")]
    call = estimate("GroupedMatmulSwigluQuantV2", inputs, outputs, group_list=[16, 48])
    assert names(call).startswith("TransData")
    assert flops(call) == 2 * 48 * 256 * 512


def test_a_matmul_that_quantises_its_input_does_that_first(estimate):
    inputs = [T((64, 256), "int8"), T((256, 512), "int8")]
    call = estimate("QuantBatchMatmulV3", inputs, [T((64, 512), "bfloat16")], quantises_input=True)
    assert names(call) == "DynamicQuant QuantBatchMatmulV3"


def test_block_scales_leave_the_vector_cores_idle(estimate):
    inputs = [T((256, 512), "float8_e5m2"), T((512, 256), "float8_e5m2")]
    scales, out = (
        [T((8, 256, 2), "float8_e8m0"), None, None, T((256, 8, 2), "float8_e8m0")],
        [T((256, 256))],
    )
    plain, scaled = (estimate("MxMatmul", each, out, "950") for each in (inputs, inputs + scales))
    assert scaled.duration_us == plain.duration_us


@pytest.mark.parametrize("product", ["a2", "950"])
def test_sparse_attention_works_on_the_chosen_keys_alone(estimate, product):
    cache, table = T((64, 128, 1, 512)), T((2, 32), "int32")
    inputs = [T((4, 16, 512)), cache, cache, T((4, 1, 256), "int32"), table]
    call = estimate("SparseFlashAttention", inputs, [T((4, 16, 512))], product)
    assert flops(call) == 2 * 2 * 4 * 16 * 256 * 512
    inputs = [T((4, 32, 128)), T((64, 128, 1, 128)), T((4, 32)), None, None, table]
    call = estimate("LightningIndexer", inputs, [T((4, 1, 256), "int32")], product)
    assert flops(call) == 2 * 4 * 32 * 1024 * 128
