"""The C functions of fused and quantised ops, compared with PyTorch."""

import pytest
import torch
from torch.nn import functional as F

import npusim
from npusim import acl
from tests.frontends.c_calls import (
    Codes,
    Out,
    check,
    descriptor,
    first_phase,
    gradients,
    named,
    outs,
    quantised,
    rand,
)

X, Y = (rand(4, 64, seed=seed).half() for seed in range(2))
GAMMA = rand(64, seed=2).half()
INT8, WEIGHT = (X * 60).char(), (rand(64, 16) * 3).char()
SCALE, BY_TOKEN = rand(16).abs() / 100, rand(4, seed=1).abs()
ENDS, PAGE = torch.tensor([1, 4]).int(), X.view(1, 4, 1, 64)


def rms(x):
    return F.rms_norm(x.float(), [64], GAMMA.float(), 0.1)


def nibbles(codes):
    return (codes[..., ::2] & 15 | codes[..., 1::2] << 4).byte()


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def unzipped(x):
    return torch.cat([x[..., ::2], x[..., 1::2]], -1)


def activation_cases():
    x, mask = rand(1, 2, 4, 32), rand(1, 1, 4, 32, seed=1) > 1

    def weights(x):
        return (x / 2).masked_fill(mask, -10000).softmax(-1)

    yield "ScaledMaskedSoftmax", x, mask, 0.5, False, Out(weights(x))
    expected = outs(gradients(weights, x, x))
    yield "ScaledMaskedSoftmaxBackward", x, weights(x), mask, 0.5, False, *expected
    x = x[0, 0]
    gate, value = x[:, ::2].clamp(max=1), x[:, 1::2].clamp(-1, 1)
    expected = Out(gate * (2 * gate).sigmoid() * (value + 3))
    yield "ClippedSwiglu", x, None, -1, 2.0, 1.0, 3.0, True, expected
    expected = Out(x.masked_fill(x < x.topk(3).values[:, -1:], -torch.inf))
    yield "ApplyTopKTopP", x, None, torch.full([4], 3).int(), expected
    yield "ForeachNorm", [x, x[0]], 1, outs([x.abs().sum().view(1), x[0].abs().sum().view(1)])
    yield (
        "DropoutDoMask",
        x,
        torch.full([16], 0x55).byte(),
        0.75,
        Out(x * torch.tensor([4, 0] * 16)),
    )
    yield "DropoutGenMask", [4, 32], 0.0, 1, 0, Out(torch.full([16], 255).byte())


def quantisation_cases():
    scales, total = GAMMA.float().abs() + 0.1, X.float() + Y
    expected = Out((X / scales + 3).round().char())
    yield "Quantize", X.float(), scales, torch.full([64], 3).int(), acl.ACL_INT8, 1, expected
    yield "DynamicQuantV4", X, None, None, acl.ACL_INT8, True, None, 0, *quantised(X.float()), None
    smooth = torch.stack([GAMMA, -2 * GAMMA])
    expected = quantised(X.float() * smooth[[0, 1, 1, 1]])
    yield "DynamicQuantV4", X, smooth, ENDS, acl.ACL_INT8, True, "pertoken", 0, *expected, None
    y, scale = quantised(X.float())
    yield "DynamicBlockQuant", X, 0.0, "rint", acl.ACL_INT8, 1, 128, y, Out(scale.expected[:, None])
    terms, expected = (scales, None, None, None), Out((rms(total) / scales).round().char())
    yield "AddRmsNormQuant", X, Y, GAMMA, *terms, -1, 0.1, True, expected, None, Out(X + Y)
    (y1, scale1), (y2, scale2) = quantised(rms(total) * GAMMA), quantised(rms(total) * Y[0])
    expected = y1, y2, Out(X + Y), scale1, scale2
    yield "AddRmsNormDynamicQuant", X, Y, GAMMA, GAMMA, Y[0], 0.1, *expected
    yield "AddRmsNormDynamicQuantV2", X, Y, GAMMA, GAMMA, Y[0], None, 0.1, None, *expected
    yield "ConvertWeightToINT4Pack", WEIGHT.int(), Codes(Out(nibbles(WEIGHT)), acl.ACL_INT4, 2)


def matmul_cases():
    product = INT8.float() @ WEIGHT.float() * SCALE * BY_TOKEN[:, None]
    scales = {"x1Scale": BY_TOKEN, "x2Scale": SCALE, "out": Out(product.half())}
    yield named("QuantMatmulV5", x1=INT8, x2=WEIGHT.T, transposeX2=True, **scales)
    packed, offset = Codes(nibbles(WEIGHT), acl.ACL_INT4, 2), 8 * WEIGHT.sum(0) * SCALE
    yield named("QuantMatmulV5", x1=INT8, x2=packed, yOffset=offset, **scales)
    expected = Out((X.float() @ (WEIGHT * SCALE.half()).float()).half())
    for weight in (WEIGHT, packed):
        yield "WeightQuantBatchMatmulV2", X, weight, SCALE.half(), *[None] * 4, 0, expected
    x, weights = X.view(2, 2, 64), torch.stack([WEIGHT, -WEIGHT])
    expected = Out((x.float() @ weights.float()).transpose(0, 1).half())
    perms = [0, 1, 2], [0, 1, 2], [1, 0, 2]
    yield "TransposeBatchMatMul", x, weights.half(), None, None, *perms, 0, 1, expected
    ends, signs = torch.tensor([1, 4]), torch.tensor([1, -1, -1, -1])[:, None]
    grouped = {"x": [X], "weight": [weights.half()], "groupListOptional": ends, "splitItem": 3}
    plain = X.float() @ WEIGHT.float() * signs
    yield named("GroupedMatmulV5", **grouped, out=[Out(plain.half())])
    yield named("GroupedMatmulV5", **grouped, actType=1, out=[Out(plain.relu().half())])
    sums = torch.stack([X[rows].float().T @ Y[rows].float() for rows in ([0], [1, 2, 3])])
    yield "GroupedMatmulAdd", X, Y, ends, Out(sums + 1, torch.ones(2, 64, 64)), True, False, 2
    gate, value = (product * signs).chunk(2, 1)
    operands = INT8, [weights], [SCALE.expand(2, 16)], None, None, BY_TOKEN, None, ends
    yield (
        "GroupedMatmulSwigluQuantV2",
        *operands,
        0,
        0,
        0,
        0,
        None,
        *quantised(F.silu(gate) * value),
    )


def rotary_and_cache_cases():
    x, cos, sin = (rand(1, 1, 4, 64, seed=seed).half() for seed in range(3))

    def turned(x, cos=cos, sin=sin):
        return rotated(x.float(), cos, sin).half()

    yield "InterleaveRope", x, cos, sin, Out(turned(unzipped(x)))
    yield "ApplyRotaryPosEmb", Out(turned(x), x), Out(turned(-x), -x), cos, sin, 3
    places = torch.tensor([2, 0, 3, 1])
    expected = outs(turned(t, *(h.repeat(1, 2) for h in Y[places].chunk(2, 1))) for t in (X, -X))
    yield "RopeWithSinCosCache", places, X, -X, Y, None, 64, True, *expected
    empty, filled = torch.zeros(4, 64).half(), torch.zeros(4, 64).half().index_copy(0, places, X)
    yield "ScatterNdUpdate", Out(filled, empty), places[:, None], X
    key, cache = X.view(4, 2, 32), filled.view(2, 2, 2, 32)
    yield "ScatterPaCache", key, Out(cache), places, None, None, None, "Norm"
    yield "ScatterPaKvCache", key, Out(cache), places, -key, Out(-cache), *[None] * 7
    table, lengths = torch.tensor([[1, 0]]).int(), torch.tensor([4]).int()
    expected = outs(t.flip(0).flatten(0, 1) for t in (cache, -cache))
    yield "GatherPaKvCache", cache, -cache, table, lengths, *expected, None, "Norm", False
    parts = turned(unzipped(x)), rms(x).half()
    caches = outs(part[:, :, places.argsort()] for part in parts)
    operands = torch.cat([x, x], -1), GAMMA, cos, sin, places[None], *caches, *[None] * 4
    yield "KvRmsNormRopeCache", *operands, 0.1, "Norm", True, *outs(parts)
    yield "KvRmsNormRopeCache", *operands, 0.1, None, False, None, None


def routing_cases():
    x = rand(4, 16)
    weights, experts = x.softmax(1).topk(2)
    chosen, experts = (Out(weights), Out(experts.int())), experts.int()
    yield "MoeGatingTopK", x, None, 2, 1, 1, 0, 0, 0, True, 1.0, 0.0, *chosen, Out(x.softmax(1))
    yield "MoeGatingTopKSoftmax", x, None, 2, *chosen, Out(torch.arange(8).int().view(2, 4).T)
    order = experts.flatten().argsort(stable=True)
    rows, places = x[order // 2], order.argsort().int()
    yield "MoeTokenPermute", x, experts, 0, False, Out(rows), Out(places)
    counts = Out(experts.flatten().bincount(minlength=16))
    settings = -1, -1, 16, 0, 1, True, -1, [0, 16], 0
    yield (
        "MoeInitRoutingV3",
        x,
        experts,
        None,
        None,
        *settings,
        Out(rows),
        Out(places),
        counts,
        None,
    )

    def combined(rows, weights):
        return (rows[places].view(4, 2, 16) * weights[..., None]).sum(1)

    yield "MoeTokenUnpermute", rows, places, weights, False, None, Out(combined(rows, weights))
    expected = outs(gradients(combined, x, rows, weights))
    yield "MoeTokenUnpermuteGrad", rows, x, places, weights, False, None, *expected


def attention_cases():
    q, k, v = (rand(1, 2, 5, 16, seed=seed).half() for seed in range(3))
    scores = q.float() @ k.float().mT * 0.2

    def attend(*tensors):
        return F.scaled_dot_product_attention(*(t.float() for t in tensors), scale=0.2).half()

    y, top = attend(q, k, v), scores.amax(-1, True)
    top, total = (t.expand(1, 2, 5, 8) for t in (top, (scores - top).exp().sum(-1, True)))
    given = {"query": q, "scaleValue": 0.2, "inputLayout": "BNSD", "preTokens": 9, "nextTokens": 9}
    lse = {"softmaxLseFlag": True, "softmaxLse": Out(scores.logsumexp(-1, True))}
    cache = {"key": [k], "value": [v], "numHeads": 2, "attentionOut": Out(y)}
    yield named("FusedInferAttentionScoreV4", **given, **cache)
    yield named("FusedInferAttentionScoreV4", **given, **cache, **lse)
    given |= {"value": v, "headNum": 2, "keepProb": 1.0}
    expected = {"softmaxMaxOut": Out(top), "softmaxSumOut": Out(total), "attentionOutOut": Out(y)}
    yield named("FlashAttentionScoreV4", **given, key=k, **expected)
    given |= {"softmaxMaxOptional": top, "softmaxSumOptional": total, "attentionInOptional": y}
    dq, dk, dv = outs(gradients(attend, q, q, k, v))
    yield named("FlashAttentionScoreGradV4", **given, keyIn=k, dy=q, dqOut=dq, dkOut=dk, dvOut=dv)
    scores, v, parts = scores[0, 0], v[0, 0].float(), (slice(2), slice(2, 5))
    sums = [scores[:, part].logsumexp(1) for part in parts]
    local = [scores[:, part].softmax(1) @ v[part] for part in parts]
    yield "AttentionUpdate", sums, local, 1, *outs([scores.softmax(1) @ v, scores.logsumexp(1)])


def mx(x, rows=1, columns=32):
    """Codes of float8_e4m3fn, whose largest exponent is 8, and the exponent of each element."""
    peaks = F.max_pool2d(x.float().abs()[None], (rows, columns))[0]
    exponents = peaks.log2().floor().repeat_interleave(rows, 0).repeat_interleave(columns, 1) - 8
    return (x / exponents.exp2()).clamp(-448, 448).to(torch.float8_e4m3fn), exponents


def pairs(exponents, axis):
    scales = (exponents + 127).byte()
    return scales[:, None, ::32] if axis else scales[::32].T[None]


def mx_outs(x, rows=1, columns=32, axes=(1,)):
    codes, exponents = mx(x, rows, columns)
    scales = (Codes(Out(pairs(exponents, axis)), acl.ACL_FLOAT8_E8M0) for axis in axes)
    return Codes(Out(codes.view(torch.uint8)), acl.ACL_FLOAT8_E4M3FN), *scales


def microscaling_cases():
    x, e4m3 = (rand(64, 64) * rand(64, 1, seed=1) * rand(64, seed=2)).half(), acl.ACL_FLOAT8_E4M3FN
    across, down = mx_outs(x), mx_outs(x, 32, 1, [0])
    yield "DynamicMxQuant", x, -1, "rint", e4m3, 32, 0, *across
    yield "DynamicMxQuantWithDualAxis", x, "rint", e4m3, 0, *across, *down
    yield "DynamicBlockMxQuant", x, "rint", e4m3, 0, 0.0, *mx_outs(x, 32, 32, [1, 0])
    padded = down[1]._replace(held=Out(F.pad(down[1].held.expected, [0, 0, 0, 0, 0, 1])))
    yield "GroupedDynamicMxQuant", x, torch.tensor([64]).int(), "rint", e4m3, 32, down[0], padded
    settings, (y, scales) = (GAMMA, None, 0.1, 0, "rint", e4m3, False), mx_outs(rms(X).half())
    yield "RmsNormDynamicMxQuant", X, *settings, y, scales, None
    yield "AddRmsNormDynamicMxQuant", X / 2, X / 2, *settings, y, Out(X), scales, None
    # The codes 0 to 7 of float4_e2m1, with a scale of 1.
    values, codes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]), torch.arange(8).repeat(1, 8)
    y = Codes(Out(nibbles(codes)), acl.ACL_FLOAT4_E2M1, 2)
    ones = Codes(Out(torch.full([1, 1, 2], 127).byte()), acl.ACL_FLOAT8_E8M0)
    yield "DynamicMxQuant", values[codes].half(), 1, None, acl.ACL_FLOAT4_E2M1, 32, 0, y, ones
    operands, values = {}, []
    for name, (codes, exponents) in (("x1", mx(X)), ("x2", mx(x))):
        operands[name] = Codes(codes.view(torch.uint8), e4m3)
        operands[f"{name}Scale"] = Codes(pairs(exponents, 1), acl.ACL_FLOAT8_E8M0)
        values.append(codes.float() * exponents.exp2())
    expected, sizes = Out(values[0] @ values[1].T), 1 << 32 | 1 << 16 | 32
    yield named("QuantMatmulV5", **operands, transposeX2=True, groupSize=sizes, out=expected)


GROUPS = [group for name, group in dict(globals()).items() if name.endswith("_cases")]


@pytest.mark.parametrize("cases", GROUPS)
def test_values_and_that_a_timing_only_run_takes_the_same_calls(cases):
    product = "950" if cases is microscaling_cases else "a2"
    with npusim.Device(product) as device:
        for case in cases():
            assert check(*case), case[0]
    assert device.trace.hazards == []
    with npusim.Device(product, timing_only=True):
        for case in cases():
            assert first_phase(*case)[2] == 0, acl.aclGetRecentErrMsg()


def test_values_from_numpy_are_labelled(device):
    check(*next(activation_cases()))
    assert device.trace.calls[0].values == "host"
    assert "NumPy" in device.trace.calls[0].notes[-1]


def test_values_from_the_host_reach_a_strided_output(device):
    x, mask = rand(1, 1, 4, 32), torch.zeros(1, 1, 4, 32).bool()
    out = device.empty((1, 1, 32, 4), "float32").permute(0, 1, 3, 2)
    operands = [device.upload(each.numpy()) for each in (x, mask)]
    npusim.call("aclnnScaledMaskedSoftmax", *operands, out=out)
    torch.testing.assert_close(torch.from_numpy(device.read(out)), x.softmax(-1))


def test_a_format_cast_is_only_timed():
    for timing_only, status in ((False, 161002), (True, 0)):
        with npusim.Device("a2", timing_only=timing_only) as device:
            plain, blocked = (descriptor("tensor", X, []) for _ in range(2))
            layout = acl.ACL_FORMAT_FRACTAL_NZ, [4, 1, 16, 16], acl.aclrtMalloc(2048)[0]
            assert acl.aclInitTensor(blocked, X.shape, acl.ACL_FLOAT16, None, 0, *layout) == 0
            size, executor, found = acl.aclnnNpuFormatCastGetWorkspaceSize(plain, blocked)
            assert found == status
    with device:
        assert acl.aclnnNpuFormatCast(acl.aclrtMalloc(size)[0], size, executor, None) == 0
    assert [kernel.name for kernel in device.trace.calls[0].kernels] == ["TransData"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (named("DynamicQuantV4", x=X, yOut=INT8, scaleOut=BY_TOKEN), "isSymmetrical is true"),
        (("Quantize", X, GAMMA, None, acl.ACL_INT8, 1, INT8[:2]), "out has shape [2, 64]"),
        (("ConvertWeightToINT4Pack", X.int(), Codes(INT8[:, :3], 29, 2)), "a multiple of 8"),
        (("Neg", Codes(INT8, acl.ACL_HIFLOAT8), INT8), "which this op does not take"),
        (("ApplyRotaryPosEmb", X, X, X, X, 0), "layout is 0; use 1 to 4"),
        (("ApplyRotaryPosEmb", X[None][:0], *[X[None]] * 3, 4), "only one of query and key"),
        (
            ("DynamicQuantV4", X, X[:0], ENDS, 2, True, None, 0, INT8, BY_TOKEN, None),
            "needs smooth",
        ),
        (
            named(
                "QuantMatmulV5",
                x1=INT8,
                x2=WEIGHT[:, :2].int(),
                x1Scale=BY_TOKEN[None],
                x2Scale=SCALE,
                out=X[:, :16],
            ),
            "must be by row",
        ),
        (
            (
                "GatherPaKvCache",
                PAGE,
                PAGE[:0],
                ENDS[None],
                ENDS[:1],
                *PAGE,
                *PAGE,
                None,
                "Norm",
                False,
            ),
            "the same pages",
        ),
    ],
)
def test_what_phase_one_refuses(device, call, cause):
    assert first_phase(*call)[2] == 161002
    assert cause in acl.aclGetRecentErrMsg()
