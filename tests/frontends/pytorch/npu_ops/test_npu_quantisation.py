import pytest
import torch
from torch.nn.functional import pad, rms_norm, silu
from torch.testing import assert_close

from npusim.frontends.pytorch import torch_npu

E4M3 = torch.float8_e4m3fn
MX = {"scale_dtype": torch_npu.float8_e8m0fnu}
FLOAT4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def halves(*shape):
    return torch.randn(shape).half()


def bytes_(*shape, most=100):
    return torch.randint(-most, most, shape, dtype=torch.int8)


def close(got, expected, atol=2e-2):
    assert_close(got.float(), expected.float(), rtol=1e-2, atol=atol)


def mx(x):
    """The OCP rule along the last axis: codes, paired scales, and the numbers they stand for."""
    blocks = pad(x.float(), (0, -x.shape[-1] % 64)).unflatten(-1, (-1, 32))
    exponents = (blocks.abs().amax(-1, keepdim=True).log2().floor() - 8).clamp(min=-127)
    codes = (blocks.double() / exponents.double().exp2()).clamp(-448, 448).to(E4M3).float()
    codes, numbers = (t.flatten(-2)[..., : x.shape[-1]] for t in (codes, codes * exponents.exp2()))
    return codes, (exponents + 127).byte().view(*x.shape[:-1], -1, 2), numbers


def by_row(x, most=127):
    scale = x.float().abs().amax(-1, keepdim=True) / most
    return (x / scale).round(), scale[..., 0]


def unpacked(words):
    return ((words[..., None] << torch.arange(28, -1, -4, dtype=torch.int32)) >> 28).flatten(-2)


def test_mx_along_each_axis(newest):
    x = halves(40, 70)
    (codes, scales, _), (down, down_scales, _) = mx(x), mx(x.T)
    expected = codes, scales, down.T, down_scales.transpose(0, 1)
    got = newest.npu_dynamic_mx_quant(x, dst_type=E4M3)
    got += newest.npu_dynamic_mx_quant(x, axis=0, dst_type=E4M3)
    for results in (got, newest.npu_dynamic_mx_quant_with_dual_axis(x, dst_type=E4M3)):
        assert results[0].dtype is E4M3
        assert all(
            torch.equal(a.float(), b.float()) for a, b in zip(results, expected, strict=True)
        )


def test_mx_of_four_bits_and_scales_that_round_up(newest):
    x = (FLOAT4.repeat(2) * 4).half()[None]
    codes, scales = newest.npu_dynamic_mx_quant(x)
    assert codes.tolist() == [[0x10, 0x32, 0x54, 0x76, 0x98, 0xBA, 0xDC, 0xFE] * 2]
    assert scales.tolist() == [[[129, 0]]]
    codes, scales = newest.npu_dynamic_mx_quant(
        torch.full((32,), 480.0), dst_type=E4M3, scale_alg=1
    )
    assert (codes.float()[0], scales[0, 0]) == (240, 128)


def test_mx_by_groups_and_by_squares(newest):
    x = halves(110, 40)
    codes, scales = newest.npu_grouped_dynamic_mx_quant(
        x, torch.tensor([70, 110]).int(), dst_type=E4M3
    )
    parts = [mx(part.T) for part in x.split([70, 40])]
    assert torch.equal(codes.float(), torch.cat([part[0].T for part in parts]))
    assert torch.equal(scales, torch.cat([part[1].transpose(0, 1) for part in parts]))

    x = halves(64, 64) * torch.arange(1, 65).half() ** 2 / 4
    peaks = x.float().abs().view(2, 32, 2, 32).amax((1, 3))
    exponents = peaks.log2().floor() - 8
    codes, rows, columns = newest.npu_dynamic_block_mx_quant(x, dst_type=E4M3)
    scaled = x / exponents.exp2().repeat_interleave(32, 0).repeat_interleave(32, 1)
    assert torch.equal(codes.float(), scaled.clamp(-448, 448).to(E4M3).float())
    assert torch.equal(rows[:, 0], (exponents + 127).repeat_interleave(32, 0))
    assert torch.equal(columns[0], (exponents + 127).repeat_interleave(32, 1).T)


def test_norms_that_quantise(a2, newest):
    x1, x2, gamma, smooth = halves(5, 64), halves(5, 64), halves(64), halves(64)
    normed = rms_norm(x1.float() + x2, (64,), gamma.float(), 1e-6)
    y, total, scales, _ = newest.npu_add_rms_norm_dynamic_mx_quant(x1, x2, gamma, dst_type=E4M3)
    close((y.float()), mx(normed.half())[0])
    assert torch.equal(total, x1 + x2) and torch.equal(scales, mx(normed)[1])
    y, _, _ = newest.npu_rms_norm_dynamic_mx_quant(x1, gamma, dst_type=E4M3)
    close(y, mx(rms_norm(x1.float(), (64,), gamma.float(), 1e-6).half())[0])
    y, _, _, scale, _ = a2.npu_add_rms_norm_dynamic_quant(x1, x2, gamma, smooth_scale1=smooth)
    close(y * scale[:, None], normed * smooth, atol=scale.max().item())
    y, _, _ = a2.npu_add_rms_norm_quant(
        x1, x2, gamma, torch.full((64,), 0.05), torch.ones(64).int()
    )
    close(y, (normed / 0.05 + 1).round().clamp(-128, 127), atol=1)


def test_by_row_by_block_and_by_given_scales(a2):
    x, smooth = halves(6, 256), halves(2, 256)
    close(a2.npu_dynamic_quant(x)[0], by_row(x)[0], atol=1)
    options = {"smooth_scales": smooth, "group_index": torch.tensor([2, 6]).int()}
    y, scale = a2.npu_dynamic_quant(x, dst_type=torch.quint4x2, **options)
    assert_close((unpacked(y).float(), scale), by_row(x.float() * smooth[[0, 0, 1, 1, 1, 1]], 7))
    y, scale = a2.npu_dynamic_block_quant(x)
    assert_close((y.float().view(6, 2, 128), scale), by_row(x.float().view(6, 2, 128)))
    scales, zeros = torch.rand(6) / 10 + 0.01, torch.arange(6).int()
    expected = torch.quantize_per_channel(x.float(), scales, zeros, 0, torch.qint8).int_repr()
    assert torch.equal(a2.npu_quantize(x, scales, zeros, torch.qint8, 0), expected)


def test_int8_matmuls(a2):
    x, w, bias = bytes_(5, 64), bytes_(64, 16), torch.arange(16).int()
    scale, by_token = torch.rand(16) / 200, torch.rand(5)
    sums = x.int() @ w.int() + bias
    got = a2.npu_quant_matmul(
        x, w, scale, pertoken_scale=by_token, bias=bias, output_dtype=torch.half
    )
    close(got, sums * scale * by_token[:, None])
    got = a2.npu_quant_matmul(x, w, scale, offset=torch.ones(16), bias=bias)
    close(got, (sums * scale + 1).round().clamp(-128, 127), atol=1)
    assert torch.equal(a2.npu_quant_matmul(x, w, scale, bias=bias, output_dtype=torch.int32), sums)


def test_four_bit_weights(a2):
    x, w, scale = halves(5, 64), bytes_(64, 16, most=8).int(), halves(2, 16) / 8
    packed = a2.npu_convert_weight_to_int4pack(w)
    assert torch.equal(unpacked(packed), w)
    got = a2.npu_weight_quant_batchmatmul(x, packed, scale, antiquant_group_size=32)
    close(got, x.float() @ (w * scale.float().repeat_interleave(32, 0)))
    rows = bytes_(5, 64, most=8).int()
    got = a2.npu_quant_matmul(
        a2.npu_convert_weight_to_int4pack(rows), packed, torch.ones(1), output_dtype=torch.half
    )
    close(got, rows @ w)


def test_matmuls_with_scales_by_block(newest):
    (x, x_scale, a), (w, w_scale, b) = mx(halves(5, 128)), mx(halves(16, 128))
    options = {"pertoken_scale_dtype": MX["scale_dtype"], "output_dtype": torch.float32, **MX}
    got = newest.npu_quant_matmul(
        x.to(E4M3), w.to(E4M3).T, w_scale.transpose(0, 1), pertoken_scale=x_scale, **options
    )
    close(got, a @ b.T)
    down, across = torch.rand(5, 2) / 99, torch.rand(2, 1) / 99
    got = newest.npu_quant_matmul(
        x.to(E4M3),
        w.to(E4M3).T,
        across,
        pertoken_scale=down,
        group_sizes=[1, 16, 64],
        output_dtype=torch.float32,
    )
    close(got, (x * down.repeat_interleave(64, 1)) @ (w.T * across.repeat_interleave(64, 0)))
    options = {"per_token_scale_dtype": MX["scale_dtype"], "output_dtype": torch.float32, **MX}
    (got,) = newest.npu_grouped_matmul(
        [x.to(E4M3)],
        [w.to(E4M3).view(2, 8, 128).mT],
        scale=[w_scale.view(2, 8, 2, 2).transpose(1, 2)],
        per_token_scale=[x_scale],
        group_list=torch.tensor([2, 5]),
        split_item=2,
        group_type=0,
        **options,
    )
    close(got, torch.cat([a[:2] @ b[:8].T, a[2:] @ b[8:].T]))


def test_an_mx_gradient_takes_the_scales_of_grouped_quantisation(newest):
    x, dy, ends = halves(110, 8), halves(110, 16), torch.tensor([70, 110])
    (a, down), (b, across) = (
        newest.npu_grouped_dynamic_mx_quant(t, ends, dst_type=E4M3) for t in (x, dy)
    )
    (got,) = newest.npu_grouped_matmul(
        [a.T],
        [b],
        scale=[across],
        per_token_scale=[down.transpose(0, 1)],
        group_list=ends,
        group_type=2,
        split_item=3,
        per_token_scale_dtype=MX["scale_dtype"],
        output_dtype=torch.float32,
        **MX,
    )
    pairs = zip(x.split([70, 40]), dy.split([70, 40]), strict=True)
    close(got, torch.stack([mx(left.T)[2] @ mx(right.T)[2].T for left, right in pairs]))


@pytest.mark.parametrize(
    ("kind", "listed"), [(0, [3, 3, 9]), (1, [3, 0, 6]), (2, [[0, 3], [2, 6], [0, 0]])]
)
def test_grouped_matmul(a2, kind, listed):
    x, w, scale, by_token = bytes_(9, 32), bytes_(3, 32, 16), torch.rand(3, 16) / 99, torch.rand(9)
    owners = [0] * 3 + [2] * 6
    sums = (x[:, None].float() @ w[owners].float())[:, 0] * scale[owners] * by_token[:, None]
    options = {"group_list": torch.tensor(listed), "group_list_type": kind}
    (got,) = a2.npu_grouped_matmul(
        [x],
        [w],
        scale=[scale],
        per_token_scale=[by_token],
        split_item=3,
        group_type=0,
        output_dtype=torch.half,
        **options,
    )
    close(got, sums)
    y, peaks = a2.npu_grouped_matmul_swiglu_quant_v2(x, [w], [scale], by_token, **options)
    codes, expected = by_row(silu(sums[:, :8]) * sums[:, 8:])
    close(y, codes, atol=1)
    close(peaks, expected)


def test_grouped_matmul_of_lists_and_along_the_inner_axis(a2):
    xs, ws = [halves(2, 3, 16), halves(4, 32)], [halves(16, 8), halves(32, 24)]
    for got, x, w in zip(
        a2.npu_grouped_matmul(xs, ws, group_type=-1, act_type=1), xs, ws, strict=True
    ):
        close(got, (x.float() @ w.float()).relu())
    x, dy, total = halves(9, 16), halves(9, 8), torch.ones(2, 16, 8)
    copy = a2.npu_grouped_matmul_add(total, x, dy, torch.tensor([4, 9]))
    a2.npu_grouped_matmul_add_(total, x, dy, torch.tensor([4, 9]))
    assert torch.equal(copy, total)
    close(total, 1 + torch.stack([x[:4].T @ dy[:4], x[4:].T @ dy[4:]]))


def test_transposing_matmul(a2):
    x, w = halves(5, 4, 16), halves(4, 16, 32)
    expected = torch.einsum("mbk,bkn->mbn", x.float(), w.float())
    close(a2.npu_transpose_batchmatmul(x, w, perm_x1=[1, 0, 2]), expected)
    got = a2.npu_transpose_batchmatmul(x, w, perm_x1=[1, 0, 2], batch_split_factor=2)
    close(got, expected.reshape(5, 2, 64).transpose(0, 1))


def test_4_bit_weights_with_scales_by_group_and_by_token(a2):
    x, w = torch.randint(-9, 9, (2, 512)).char(), torch.randint(-8, 8, (512, 16)).half()
    packed = a2.npu_quantize(w, torch.ones(1), None, torch.quint4x2, -1, False)
    by_group, by_token = torch.tensor([[0.5], [0.25]]).repeat(1, 16), torch.tensor([[0.5], [2]])
    weights = w * by_group.repeat_interleave(256, 0)
    options = {"pertoken_scale": by_token, "output_dtype": torch.half, "group_sizes": [0, 0, 256]}
    got = a2.npu_quant_matmul(x, packed, by_group, offset=8 * weights.sum(0), **options)
    close(got, x.float() @ weights * by_token)
