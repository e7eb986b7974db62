"""MX matmul and 4-bit tiles, against products worked out from the formats' own tables."""

import ml_dtypes
import numpy as np
import pytest

import npusim
from npusim.frontends.pypto_pro import language as pl
from tests.tile_snippets import tile

M, K, N = 64, 128, 64
E8M0 = pl.DT_FP8E8M0
E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float64)
VALUES = {
    pl.DT_FP4E2M1: E2M1,
    pl.DT_FP4E1M2: np.r_[0:8, 0:-8:-1] / 4,
    pl.DT_FP8E5M2: np.arange(72, dtype=np.uint8).view(ml_dtypes.float8_e5m2).astype(np.float64),
}


def stored(codes, dtype):
    codes = np.ascontiguousarray(codes)
    return codes[:, ::2] | codes[:, 1::2] << 4 if dtype.bits() == 4 else codes


def multiplier(dtype, is_transposed, rows):
    Codes, Scales = pl.Tensor[[...], dtype], pl.Tensor[[...], E8M0]
    layout, order = (pl.ZN, [1, 0]) if is_transposed else (pl.NZ, [0, 1])

    @pl.jit()
    def kernel(a: Codes, b: Codes, sa: Scales, sb: Scales, c: pl.Tensor[[...], pl.DT_FP32]):
        with pl.section_cube():
            x, y = tile(0, (M, K), dtype, layout, "Mat"), tile(2, (K, N), dtype, layout, "Mat")
            xs, ys = tile(4, (M, 4), E8M0, pl.ZZ, "Mat"), tile(5, (4, N), E8M0, pl.NN, "Mat")
            left = tile(6, (M, K), dtype, None, "Left", 512)
            right = tile(7, (K, N), dtype, None, "Right", 0)
            lefts = tile(8, (M, 4), E8M0, None, "ScaleLeft", 32)
            rights = tile(9, (4, N), E8M0, None, "ScaleRight", 0)
            acc = tile(10, (M, N), pl.DT_FP32, None, "Acc")
            pl.set_validshape(left, [rows, K])
            pl.set_validshape(acc, [rows, N])
            pl.load(x, a, [0, 0], order=order)
            pl.load(y, b, [0, 0], order=order)
            pl.load(xs, sa, [0, 0, 0])
            pl.load(ys, sb, [0, 0, 0])
            pl.move(left, x)
            pl.move(right, y)
            pl.move(lefts, xs)
            pl.move(rights, ys)
            pl.matmul_mx(acc, left, right, lefts, rights)
            pl.matmul_mx_acc(acc, acc, left, right, lefts, rights)
            pl.store(c, acc, [0, 0])

    return kernel


def multiplied(dtype, is_transposed=False, rows=M):
    """The result, what it should be, and the trace."""
    random, values = np.random.default_rng(0), VALUES[dtype]
    a, b = (random.integers(len(values), size=s, dtype=np.uint8) for s in ((M, K), (K, N)))
    # The scales of a product cancel, though each is far outside float32.
    sa = random.integers(250, 254, (M, 4), np.uint8)
    sb = random.integers(0, 4, (4, N), np.uint8)
    left = values[a] * 2.0 ** (sa - 127.0).repeat(32, 1)
    right = values[b] * 2.0 ** (sb - 127.0).repeat(32, 0)
    operands = [stored(codes.T if is_transposed else codes, dtype) for codes in (a, b)]
    pairs = sa.reshape(M, 2, 2), sb.reshape(2, 2, N).transpose(0, 2, 1)
    c = np.zeros((rows, N), np.float32)
    with npusim.Device("950") as device:
        multiplier(dtype, is_transposed, rows)(*operands, *pairs, c)
    return c, 2 * (left @ right)[:rows], device.trace


@pytest.mark.parametrize(("is_transposed", "rows"), [(False, M), (True, M), (True, 37)])
@pytest.mark.parametrize("dtype", VALUES, ids=str)
def test_a_product_of_scaled_groups(dtype, is_transposed, rows):
    c, expected, trace = multiplied(dtype, is_transposed, rows)
    np.testing.assert_allclose(c, expected, rtol=1e-6)
    assert trace.hazards == []


@pytest.mark.parametrize(("dtype", "depth"), [(pl.DT_FP8E5M2, 32), (pl.DT_FP4E2M1, 64)])
def test_the_cube_takes_its_published_depth_each_cycle(dtype, depth):
    trace = multiplied(dtype)[2]
    first = trace.instructions.query("instruction == 'matmul'").iloc[0]
    cycles = (first["end_us"] - first["start_us"]) * trace.product.clock_mhz
    passes = (M // 16) * (N // 16) * (K // depth)
    assert cycles == pytest.approx(trace.product.cube.startup_cycles + passes)


def test_a_cast_packs_two_elements_in_a_byte():
    @pl.jit()
    def kernel(x: pl.Tensor[[1, 64], pl.DT_BF16], y: pl.Tensor[[1, 32], pl.DT_FP4E2M1]):
        with pl.section_vector():
            wide, narrow = tile(0, (1, 64), pl.DT_BF16), tile(1, (1, 64), pl.DT_FP4E2M1)
            pl.load(wide, x, [0, 0])
            pl.cast(narrow, wide)
            pl.store(y, narrow, [0, 0])

    codes = np.arange(64, dtype=np.uint8)[None] * 5 % 16
    y = np.zeros((1, 32), np.uint8)
    with npusim.Device("950"):
        kernel(E2M1[codes].astype(ml_dtypes.bfloat16), y)
    np.testing.assert_array_equal(y, stored(codes, pl.DT_FP4E2M1))
