import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from npusim import Device
from npusim.base import dtypes as dt
from npusim.frontends.profile.estimating import estimate_rows
from npusim.frontends.profile.profile_row import Operand, Row
from npusim.product import load_product
from tests.oracle import assert_same, sample, to_numpy

INFER, GRAD = "aclnnFusedInferAttentionScore", "aclnnFlashAttentionScoreGrad"


@pytest.mark.parametrize("product", ["a2", "950"])
@pytest.mark.parametrize(
    ("heads", "queries", "keys", "causal"),
    [(6, 1, 1700, False), (6, 3, 2100, True), (2, 140, 1100, True), (2, 150, 200, True)],
)
def test_inference_values_with_split_keys_and_a_bottom_right_diagonal(
    product, heads, queries, keys, causal
):
    q = sample((1, heads, queries, 48), torch.float16, 1)
    k = sample((1, 2, keys, 48), torch.float16, 2) / 2
    mask = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries) if causal else None
    wide = q.float(), k.float(), k[..., :32].float()
    expected = scaled_dot_product_attention(*wide, mask, enable_gqa=True)
    device = Device(product)
    query, key = (device.upload(to_numpy(t)) for t in (q, k))
    result = device.call(INFER, query, key, key.narrow(3, 0, 32), causal=causal)
    assert_same(device, result, expected.half(), 3e-3)


def run(product, op, shapes, cache=dt.FLOAT16, shortcuts=True, **options):
    device = Device(product, timing_only=True, shortcuts=shortcuts)
    tensors = [device.empty(s, t) for s, t in zip(shapes, (dt.FLOAT16, cache, cache), strict=True)]
    if op == GRAD:
        tensors += [tensors[0], [device.empty(shape, dt.FLOAT16) for shape in shapes]]
    device.call(op, *tensors, **options)
    (kernel,) = device.trace.calls[-1].kernels
    return kernel


def test_direct_paths_write_only_the_result():
    kernel = run("950", INFER, [(1, 32, 256, 128)] * 3, shortcuts=False)
    assert kernel.written_bytes == 32 * 256 * 128 * 2


def test_an_int8_cache_halves_the_bytes_of_decoding():
    shapes = [(32, 8, 1, 128), *[(32, 8, 2048, 128)] * 2]
    kernel = run("a2", INFER, shapes, dt.INT8)
    assert kernel.hbm_read_bytes == pytest.approx(2 * 32 * 8 * 2048 * 128, rel=0.1)


@pytest.mark.parametrize(
    ("product", "op", "shapes", "products"),
    [
        ("a2", INFER, [(2, 8, 1, 128), *[(2, 1, 16384, 128)] * 2], 2),
        ("950", INFER, [(2, 8, 1, 128), *[(2, 1, 16384, 128)] * 2], 2),
        ("a2", GRAD, [(1, 12, 1024, 64)] * 3, 5),
    ],
)
def test_flops_hazards_and_the_shortcut(product, op, shapes, products):
    short, whole = (run(product, op, shapes, shortcuts=s) for s in (True, False))
    (batch, heads, queries, features), keys = shapes[0], shapes[1][2]
    assert whole.cube_flops == products * 2 * batch * heads * queries * keys * features
    assert whole.block_dim > 2
    assert not whole.hazards
    assert short.duration_us == pytest.approx(whole.duration_us, rel=0.03)


def row_kernel(kind, inputs, outputs):
    def operands(shapes):
        return tuple(s if isinstance(s, Operand) else Operand(s, dt.BFLOAT16, "ND") for s in shapes)

    row = Row(2, kind, kind, "MIX_AIC", operands(inputs), operands(outputs), None, context=256)
    (estimate,) = estimate_rows([row], load_product("a2"))
    assert estimate.basis == "modelled", estimate.call.notes
    (kernel,) = estimate.call.kernels
    return kernel


@pytest.mark.parametrize(
    ("shape", "statistics"),
    [
        ((2, 128, 256), (2, 4, 128, 8)),
        ((128, 2, 256), (2, 4, 128, 8)),
        ((2, 4, 128, 64), (2, 4, 128, 8)),
        ((2, 128, 4, 64), (2, 4, 128, 8)),
        ((128, 8, 64), (128, 8, 8)),
    ],
)
def test_training_layouts(shape, statistics):
    kernel = row_kernel("FlashAttentionScore", [shape] * 3, [statistics] * 3 + [shape])
    assert kernel.cube_flops == 4 * 8 * 128 * 128 * 64


@pytest.mark.parametrize("cache", [(9, 128, 256), (9, 2, 128, 128), (9, 2, 8, 128, 16)])
def test_a_paged_row_reads_the_pages_of_its_table(cache):
    inputs = [(4, 8, 128), cache, cache, Operand((4, 2), dt.INT32, "ND")]
    kernel = row_kernel("FusedInferAttentionScore", inputs, [(4, 8, 128)])
    assert kernel.cube_flops == 4 * 4 * 8 * 256 * 128


def test_mla_prolog_multiplies_by_each_weight_once():
    weights = [(768, 384), (384, 1536), (8, 128, 384), (768, 576)]
    kernel = row_kernel("MlaPrologV3", [(4, 768), *weights], [(4, 8, 384)])
    assert kernel.cube_flops == 2 * 4 * (768 * 384 + 384 * 1536 + 8 * 128 * 384 + 768 * 576)
