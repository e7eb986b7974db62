"""Kernels that index, route or resample: what they launch, move and cost."""

import csv

import pytest
import torch
from torch.nn import functional as F

import npusim
from npusim.frontends.profile import estimate_rows, read_profile
from tests.kernels.cases import HEADER, T, cells

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TOKENS, SLOTS, CACHE = T((512, 2, 128)), T((512,), "int32"), T((900, 128, 2, 128))
X, PAIRS, EXPANDED = T((512, 256)), T((2048,), "int32"), T((2048, 256))
ANGLES, LATENT = T((8, 1, 1, 64)), T((8, 1, 1, 576))


@pytest.fixture
def run(tmp_path):
    def estimate(kernel, inputs, outputs, product="a2", **attrs):
        path = tmp_path / "kernel_details.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([HEADER, cells(kernel, kernel, inputs, outputs, attrs)])
        (found,) = estimate_rows(read_profile(path), npusim.load_product(product))
        assert found.basis == "modelled", found.call.notes
        return found.call

    return estimate


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize(
    ("kernel", "inputs", "outputs", "written_bytes"),
    [
        ("ReshapeAndCacheNdKernel", [TOKENS, TOKENS, CACHE, CACHE, SLOTS], [], 2 * 512 * 512),
        ("ScatterPaKvCache", [TOKENS, CACHE, SLOTS, TOKENS, CACHE], [], 2 * 512 * 512),
        ("KvRmsNormRopeCache",
         [LATENT, T((512,)), ANGLES, ANGLES, T((8,)), T((9, 128, 1, 64)), T((9, 128, 1, 512))],
         [], 8 * 576 * 2),
        ("split_qkv_rmsnorm_rope_kernel", [T((96, 768)), T((8192, 128)), T((96,))], [], 96 * 1536),
        ("MoeFinalizeRoutingV2", [EXPANDED, PAIRS], [X], 512 * 512),
        ("MoeTokenUnpermute", [EXPANDED, PAIRS, T((512, 4))], [X], 512 * 512),
        ("MoeInitRoutingV2", [X, PAIRS], [EXPANDED, PAIRS], 2048 * (512 + 4)),
        ("MoeTokenPermute", [X, PAIRS], [EXPANDED, PAIRS], 2048 * (512 + 4)),
        ("MoeReRouting", [X, T((8, 8), "int32")], [X, SLOTS], 512 * (512 + 4)),
        ("ApplyRotaryPosEmb", [TOKENS, TOKENS, *[T((512, 1, 128))] * 2], [], 2 * 512 * 512),
    ],
)  # fmt: skip
def test_one_launch_writes_only_its_rows(run, product, kernel, inputs, outputs, written_bytes):
    (launched,) = run(kernel, inputs, outputs, product).kernels
    assert launched.written_bytes == pytest.approx(written_bytes, rel=0.01)


def test_a_gather_of_unequal_shapes_goes_through_the_scalar_unit(run):
    def duration_us(rows):
        index = T((rows, 1024), "int32")
        return run("GatherElements", [T((960, 1024)), index], [T(index.shape)], dim=1).duration_us

    assert duration_us(959) > 10 * duration_us(960)


def test_threads_scatter_faster_along_a_short_axis(run):
    def duration_us(*shape):
        operands = [T(shape), T(shape, "int32"), T(shape)]
        return run("ScatterElements", operands, [T(shape)], "950", dim=0).duration_us

    assert duration_us(1024, 4096) > 2 * duration_us(4, 1024 * 1024)


def test_a_segment_sum_of_int64_takes_one_ai_cpu_core(run):
    rows = T((512, 1024), "int64")
    adding = run("UnsortedSegmentSum", [rows, T((512,), "int64")], [rows]).kernels[-1]
    assert adding.duration_us == pytest.approx(40 + 512 * 1024 * 0.004, rel=0.02)


def _places(x):
    return torch.zeros(x.shape, dtype=torch.int64, device=x.device)


def _rows(x):
    return torch.arange(len(x), device=x.device)


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize("timing_only", [False, True])
@pytest.mark.parametrize(
    ("kernel", "function"),
    [
        ("GatherElements", lambda x: x.gather(1, _places(x))),
        ("ScatterElements", lambda x: x.scatter(1, _places(x), 2.0)),
        ("ScatterElements", lambda x: x.scatter_add(2, _places(x), x)),
        ("ScatterElements", lambda x: x.clone().scatter_add_(2, _places(x), x)),
        ("ScatterElements", lambda x: x.scatter_reduce(2, _places(x), x, "amax")),
        ("Inplace", lambda x: x.index_add(0, _rows(x), x)),
        ("InplaceIndexAdd", lambda x: x.bfloat16().index_add_(0, _rows(x), x.bfloat16())),
        ("ScatterUpdate", lambda x: x.index_copy(0, _rows(x), x)),
        ("EmbeddingDenseGrad",
         lambda x: torch.ops.aten.embedding_dense_backward(x.flatten(1), _rows(x), 9, -1, False)),
        ("ResizeBilinearV2", lambda x: F.interpolate(x, 12, mode="bilinear")),
        ("ResizeNearest", lambda x: F.interpolate(x, scale_factor=2)),
        ("GridSample", lambda x: F.grid_sample(x, x[..., :2])),
        ("GridSample", lambda x: F.grid_sample(x[None], x[None, ..., :3], "nearest")),
        ("AdaptiveAvgPool3d", lambda x: F.adaptive_avg_pool2d(x, 3)),
        ("AdaptiveAvgPool3d", lambda x: F.adaptive_avg_pool3d(x, 3)),
        ("AdaptiveMaxPool3d", lambda x: F.adaptive_max_pool2d(x, 3)),
    ],
)  # fmt: skip
def test_pytorch_reaches_the_kernel(product, timing_only, kernel, function):
    x = torch.rand(4, 5, 8, 8)
    with npusim.Device(product, timing_only=timing_only) as device:
        result = function(x.to("npu"))
        if not timing_only:
            torch.testing.assert_close(result.cpu(), function(x))
    assert any(k.name.startswith(kernel) for call in device.trace.calls for k in call.kernels)
