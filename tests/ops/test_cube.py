import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from npusim import Device, Tiling
from npusim.base.errors import RefusedError
from tests.oracle import assert_same, kernel_names, sample, to_numpy

FLOATS = [torch.float16, torch.bfloat16, torch.float32]
ATTENTION = "aclnnFlashAttentionScore"
SMALL_CORE = {"cube.l1": "64 KiB", "cube.l0a": "8 KiB", "cube.l0b": "8 KiB", "cube.l0c": "16 KiB"}


def upload(device, tensor):
    """With the tensor's own order of axes in memory."""
    order = sorted(range(tensor.ndim), key=lambda axis: -tensor.stride(axis))
    stored = device.upload(to_numpy(tensor.permute(order).contiguous()))
    return stored.permute(*map(order.index, range(tensor.ndim)))


@settings(max_examples=60)
@given(
    st.sampled_from([("a2", {}), ("950", {}), ("a2", SMALL_CORE)]),
    st.sampled_from([*FLOATS, torch.int8]),
    st.sampled_from([((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,))]),
    st.tuples(*[st.sampled_from([1, 7, 64, 130, 300])] * 2, st.sampled_from([0, 1, 48, 1100])),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_matmul(product, dtype, batches, sizes, flags):
    (rows, columns, depth), (turn_left, turn_right, has_bias) = sizes, flags
    x, y = (
        sample((*batches[0], rows, depth), dtype, 1),
        sample((*batches[1], depth, columns), dtype, 2),
    )
    x, y = (t.mT.contiguous().mT if turn else t for t, turn in ((x, turn_left), (y, turn_right)))
    result_dtype = torch.int32 if dtype == torch.int8 else dtype
    bias = sample((columns,), dtype, 3).to(result_dtype)
    expected = (x.double() @ y.double() + bias.double() * has_bias).to(result_dtype)
    device = Device(product[0], overrides=product[1])
    tensors = [upload(device, t) for t in (x, y, bias)[: 2 + has_bias]]
    tolerance = 3e-4 if dtype == torch.float32 else None
    assert_same(device, device.call("aclnnMatmul", *tensors), expected, tolerance)


def test_vectors_and_an_output_that_is_also_an_operand():
    device = Device("a2")
    x, v = sample((300, 300), torch.float32), sample((300,), torch.float32)
    a, b = upload(device, x), upload(device, v)
    for left, right, expected in ((a, b, x @ v), (b, a, v @ x), (b, b, v @ v)):
        assert_same(device, device.call("aclnnMatmul", left, right), expected, 3e-4)
    assert_same(device, device.call("aclnnMatmul", a, a, out=a), x @ x, 3e-4)
    assert kernel_names(device) == ["MatMulV2", "TensorMove"]


@pytest.mark.parametrize(
    ("dtypes", "depth", "cause"),
    [
        (("f64", "f64"), 4, "self is float64"),
        (("f16", "f32"), 4, "other is"),
        (("f16",) * 2, 5, "shapes"),
    ],
)
def test_matmul_refusals(dtypes, depth, cause):
    device = Device("a2")
    with pytest.raises(RefusedError, match=cause):
        device.call(
            "aclnnMatmul", device.empty([4, 4], dtypes[0]), device.empty([depth, 4], dtypes[1])
        )


def timed(product, op, shapes, dtype="float16", shortcuts=True, **options):
    device = Device(product, timing_only=True, shortcuts=shortcuts)
    device.call(op, *(device.empty(shape, dtype) for shape in shapes), **options)
    assert device.trace.hazards == []
    return device.trace.calls[0].kernels[0]


def test_a_large_matmul_nears_the_peak_and_a_thin_one_the_bandwidth():
    square = timed("a2", "aclnnMatmul", [(8192, 8192)] * 2)
    peak_us = 2 * 8192**3 / (24 * 1800 * 8192)
    assert square.pipe_busy["M"] > 0.7 and peak_us < square.duration_us < 1.5 * peak_us
    thin = timed("a2", "aclnnMatmul", [(1, 8192), (8192, 6144)])
    stream_us = 2 * 8192 * 6144 / 1.6e6
    assert stream_us < thin.duration_us < 1.5 * stream_us
    single = timed("a2", "aclnnMatmul", [(8192, 8192)] * 2, tiling=Tiling(buffers=1))
    assert single.duration_us > 1.3 * square.duration_us


@settings(max_examples=50)
@given(
    st.sampled_from(
        [("a2", {}), ("950", {}), ("910", {}), ("a2", {"vector.unified_buffer": "32 KiB"})]
    ),
    st.sampled_from(FLOATS),
    st.sampled_from([(1, 1, 1), (2, 4, 2), (1, 14, 2)]),
    st.sampled_from([(1, 1), (1, 700), (5, 37), (130, 130), (300, 300), (200, 1100), (150, 20)]),
    st.sampled_from([(16, 16), (40, 24)]),
    st.sampled_from(["none", "causal", "bool", "added"]),
)
def test_attention(product, dtype, counts, lengths, features, masking):
    (batch, heads, key_heads), (queries, keys) = counts, lengths
    dtype = torch.float16 if product[0] == "910" else dtype
    q = sample((batch, queries, heads, features[0]), dtype, 1).transpose(1, 2)
    k, v = (sample((batch, key_heads, keys, n), dtype, 2 + n) / 2 for n in features)
    mask = {
        "bool": sample((batch, 1, queries, keys), torch.bool),
        "added": sample((keys,), dtype),
    }.get(masking)
    causal = masking == "causal"
    wide_mask = mask.float().expand(queries, keys) if masking == "added" else mask
    expected = scaled_dot_product_attention(
        q.float(), k.float(), v.float(), wide_mask, is_causal=causal, enable_gqa=True
    )
    device = Device(product[0], overrides=product[1])
    tensors = [upload(device, t) for t in (q, k, v, mask) if t is not None]
    result = device.call(ATTENTION, *tensors, causal=causal)
    assert_same(
        device, result, expected.to(dtype), {torch.float16: 3e-3, torch.bfloat16: 2e-2}.get(dtype)
    )


def test_causal_attention_takes_about_half_the_time():
    # Long enough that few steps lie on the diagonal, where the mask adds vector work.
    shapes = [(1, 24, 8192, 128)] * 3
    full, causal = (timed("a2", ATTENTION, shapes, causal=c).duration_us for c in (False, True))
    assert 0.45 < causal / full < 0.6
    assert full > 4 * 24 * 8192**2 * 128 / (24 * 1800 * 8192)


@pytest.mark.parametrize(
    ("product", "op", "shapes", "options"),
    [
        ("a2", "aclnnMatmul", [(1500, 4096), (4096, 1700)], {}),
        ("950", "aclnnMatmul", [(400, 64, 200), (400, 200, 64)], {}),
        ("a2", "aclnnMatmul", [(4, 8192), (8192, 4000)], {}),
        ("a2", ATTENTION, [(1, 8, 1000, 64)] * 3, {"causal": True}),
        ("950", ATTENTION, [(2, 32, 384, 64)] * 3, {"causal": True}),
    ],
)
def test_timing_only_agrees_with_the_run_that_skips_nothing(product, op, shapes, options):
    short, whole = (timed(product, op, shapes, shortcuts=s, **options) for s in (True, False))
    assert short.duration_us == pytest.approx(whole.duration_us, rel=0.03)
