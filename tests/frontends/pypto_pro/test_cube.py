"""Products on the cube, and the ways in and out of it."""

from typing import NamedTuple

import numpy as np
import pytest

import npusim
from npusim.base.errors import DeadlockError
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from npusim.program.meanings import hifloat8
from tests.tile_snippets import defined

M, K, N = 32, 96, 64
_RANDOM = np.random.default_rng(0)
A, B = (_RANDOM.integers(-4, 5, shape).astype(np.float16) for shape in ((M, K), (K, N)))
C = A.astype(np.float32) @ B.astype(np.float32)
F16, F32 = pl.DT_FP16, pl.DT_FP32
FIX, MTE1, MTE3 = pl.PipeType.FIX, pl.PipeType.MTE1, pl.PipeType.MTE3


class Tiles(NamedTuple):
    a: object
    b: object
    left: object
    right: object
    acc: object


def tile(space, shape, dtype, mutex, address=0, layout=None):
    kind = pl.TileType(shape, dtype, pl.MemorySpace[space], layout=layout)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex]).current()


def tiles(dtype=F16, layout=None):
    return Tiles(
        tile("Mat", [M, K], dtype, 0, 0, layout),
        tile("Mat", [K, N], dtype, 1, 0x4000),
        tile("Left", [M, K], dtype, 2),
        tile("Right", [K, N], dtype, 3),
        tile("Acc", [M, N], F32, 4),
    )


def feed(t, a, b, order=None):
    pl.load(t.a, a, [0, 0], order=order)
    pl.load(t.b, b, [0, 0])
    pl.move(t.left, t.a)
    pl.move(t.right, t.b)


def run(body, out=F32, a=A, b=B, extra=C, dtype=F16, shape=(M, N), hazards=()):
    Operand, Out = pl.Tensor[[...], dtype], pl.Tensor[[...], out]

    @pl.jit
    def kernel(a: Operand, b: Operand, extra: pl.Ptr[F32], c: Out):
        body(a, b, extra, c)

    c = np.zeros(shape, out.numpy)
    with npusim.Device("950") as device:
        kernel(a, b, extra, c)
    assert {hazard["kind"] for hazard in device.trace.hazards} == set(hazards)
    return c


def stored(dtype=F16, **options):
    def body(a, b, extra, c):
        with pl.section_cube():
            t = tiles(dtype)
            feed(t, a, b)
            pl.matmul(t.acc, t.left, t.right)
            pl.store(c, t.acc, [0, 0], **options)

    return body


def test_a_transposed_operand_with_ragged_tails():
    def body(a, b, extra, c):
        with pl.section_cube():
            t, shapes = tiles(F16, pl.ZN), ([19, 21], [21, 35]) * 2 + ([19, 35],)
            for at in pl.range(5):
                pl.set_validshape(t[at], shapes[at])
            feed(t, a, b, [1, 0])
            pl.matmul(t.acc, t.left, t.right)
            pl.store(c, t.acc, [0, 0])

    a, b = A[:19, :21], B[:21, :35]
    np.testing.assert_array_equal(run(body, a=a.T, b=b, shape=(19, 35)), a @ b)


def test_a_bias_is_widened_and_added_to_each_row_and_products_accumulate():
    def body(a, b, extra, c):
        with pl.section_cube():
            t, row, bias = (
                tiles(),
                tile("Mat", [1, N], F16, 5, 0x8000),
                tile("Bias", [1, N], F32, 6),
            )
            feed(t, a, b)
            pl.load(row, b, [3, 0])
            pl.move(bias, row)
            pl.matmul(t.acc, t.left, t.right, bias)
            pl.matmul_acc(t.acc, t.acc, t.left, t.right)
            pl.store(c, t.acc, [0, 0])

    np.testing.assert_array_equal(run(body), 2 * C + B[3])


@pytest.mark.parametrize("scale", [2.5, 0x40200000])
def test_a_scale_or_its_bits_rounds_to_even_and_saturates(scale):
    c = run(stored(scale=scale, relu_pre_mode=pl.ReluPreMode.NormalRelu), pl.DT_INT8)
    np.testing.assert_array_equal(c, np.clip(np.rint(C * 2.5), 0, 127))


def test_a_scale_tile_scales_each_column():
    def body(a, b, extra, c):
        with pl.section_cube():
            t, row = tiles(), tile("Mat", [1, N], pl.DT_INT64, 5, 0x8000, pl.ND)
            scales = tile("Scaling", [1, N], pl.DT_INT64, 6)
            feed(t, a, b)
            pl.load(row, pl.make_tensor(extra, [1, N], dtype=pl.DT_INT64), [0, 0])
            pl.move(scales, row)
            pl.matmul(t.acc, t.left, t.right)
            pl.store(c, t.acc, [0, 0], scale=scales)

    scales = np.arange(N, dtype=np.float32) / 8
    words = scales.view(np.uint32).astype(np.int64) | 1 << 46 | (-3 & 0x1FF) << 37
    expected = np.clip(np.rint(C * scales) - 3, -128, 127)
    np.testing.assert_array_equal(run(body, pl.DT_INT8, extra=words), expected)


def phased(first, last):
    def body(a, b, extra, c):
        with pl.section_cube():
            t = tiles()
            feed(t, a, b)
            for _ in pl.range(3):
                pl.matmul(t.acc, t.left, t.right, phase=pl.AccPhase.Partial)
                pl.matmul_acc(t.acc, t.acc, t.left, t.right, phase=first)
                pl.store(c, t.acc, [0, 0], phase=last)

    return body


def test_phases_order_the_cube_and_the_fix_pipe():
    np.testing.assert_array_equal(run(phased(pl.AccPhase.Final, pl.STPhase.Final)), 2 * C)
    # A store races with its own matmul, and with that of the next iteration.
    run(phased(pl.AccPhase.Partial, None), hazards=["read-after-write", "write-after-read"])


@pytest.mark.parametrize(
    ("first", "last", "missing"),
    [("Partial", "Final", "AccPhase"), ("Final", "Partial", "STPhase")],
)
def test_a_missing_final_phase_is_a_deadlock(first, last, missing):
    with pytest.raises(DeadlockError, match=f"{missing}.Final"):
        run(phased(pl.AccPhase[first], pl.STPhase[last]))


@pytest.mark.parametrize(
    ("mode", "shares"),
    [
        ("SingleModeVec1", ((0, 0, 0, 0), (0, 0, 19, 35))),
        ("DualModeSplitM", ((0, 0, 10, 35), (10, 0, 9, 35))),
        ("DualModeSplitN", ((0, 0, 19, 32), (0, 32, 19, 3))),
    ],
)
def test_a_result_is_shared_between_the_vector_cores(mode, shares):
    def body(a, b, extra, c):
        landing = tile("Vec", [M, N], F32, 7)
        with pl.section_cube():
            t = tiles()
            feed(t, a, b)
            pl.matmul(t.acc, t.left, t.right)
            pl.set_validshape(t.acc, [19, 35])
            pl.move(landing, t.acc, acc_to_vec_mode=pl.AccToVecMode[mode])
            pl.system.set_cross_core(pipe=FIX, event_id=0)
        with pl.section_vector():
            share = shares[pl.get_subblock_idx()]
            pl.system.wait_cross_core(pipe=MTE3, event_id=0)
            pl.set_validshape(landing, share[2:])
            pl.store(c, landing, share[:2])

    np.testing.assert_array_equal(run(body, shape=(19, 35)), C[:19, :35])


def test_nz_blocks_inserted_into_a_zn_tile_are_its_transpose():
    def body(a, b, extra, c):
        t = tiles(F16, pl.ZN)
        with pl.section_vector():
            plain, strips = (
                tile("Vec", [K, 16], F16, 5),
                tile("Vec", [K, 16], F16, 6, 0x4000, pl.NZ),
            )
            pl.load_tile(plain, a, [0, pl.get_subblock_idx()])
            pl.move(strips, plain)
            pl.insert(t.a, strips, [0, 16 * pl.get_subblock_idx()])
            pl.system.set_cross_core(pipe=MTE3, event_id=0)
        with pl.section_cube():
            pl.load(t.b, b, [0, 0])
            pl.move(t.right, t.b)
            pl.system.wait_cross_core(pipe=MTE1, event_id=0)
            pl.move(t.left, t.a)
            pl.matmul(t.acc, t.left, t.right)
            pl.store(c, t.acc, [0, 0])

    np.testing.assert_array_equal(run(body, a=A.T), C)


def test_hifloat8_has_its_published_range_and_rounds_ties_away():
    codes = np.array([0x00, 0x01, 0x08, 0x09, 0x10, 0x18, 0x6E, 0x6F, 0x80, 0x88], np.uint8)
    values = [0, 2.0**-22, 1, 1.125, 2, 0.5, 2.0**15, np.inf, np.nan, -1]
    np.testing.assert_array_equal(hifloat8.decode(codes), values)
    rounded = hifloat8.encode(np.array([1.0625, -1.0625, 1.06, 1e9, -1e-9, np.nan], np.float32))
    assert rounded.tolist() == [0x09, 0x89, 0x08, 0x6E, 0x00, 0x80]


def test_hifloat8_operands_are_decoded():
    a, b = (hifloat8.encode(x.astype(np.float32)) for x in (A, B))
    np.testing.assert_array_equal(run(stored(pl.DT_HF8), a=a, b=b, dtype=pl.DT_HF8), C)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pl.matmul(t.acc, t.right, t.left)", "MemorySpace.Left"),
        ("pl.matmul(t.acc, t.left, t.right, t.b)", "MemorySpace.Bias"),
        ('pl.matmul(t.acc, t.left, tile("Right", [K, N], F32, 9))', "FP16 by FP32"),
        ('pl.matmul(t.acc, t.left, tile("Right", [16, N], F16, 9))', "shapes must be"),
        ('pl.matmul(tile("Acc", [M, N], F16, 9), t.left, t.right)', "summed in FP32"),
        ("pl.move(t.a, t.left)", "no path leads from Left to Mat"),
        ("pl.load(t.left, c, [0, 0])", "Vec or Mat"),
        ("pl.store(c, t.acc, [0, 0])", "without a scale.*not INT8"),
        ('pl.store(c, t.acc, [0, 0], scale="2")', "scale must be"),
    ],
)
def test_misuse_is_refused(text, message):
    action = defined("t, c", text, globals())

    def body(a, b, extra, c):
        with pl.section_cube():
            action(tiles(), c)

    with pytest.raises(ParserSyntaxError, match=message):
        run(body, pl.DT_INT8)


def test_narrow_l0_tiles_join_along_k_into_a_wide_one():
    @pl.jit()
    def kernel(a: pl.Tensor[[M, K], F16], b: pl.Tensor[[K, N], F16], c: pl.Tensor[[M, N], F32]):
        with pl.section_cube():
            wide = tiles()
            lefts = pl.make_tile_group(pl.TileType([M, 16], F16, pl.MemorySpace.Left), 0, [2] * 6)
            rights = pl.make_tile_group(pl.TileType([16, N], F16, pl.MemorySpace.Right), 0, [3] * 6)
            for part in pl.range(K // 16):
                x, y = tile("Mat", [M, 16], F16, 0), tile("Mat", [16, N], F16, 1, 0x4000)
                pl.load(x, a, [0, part * 16])
                pl.load(y, b, [part * 16, 0])
                pl.move(lefts.next(), x)
                pl.move(rights.next(), y)
            pl.matmul(wide.acc, wide.left, wide.right)
            pl.store(c, wide.acc, [0, 0])

    c = np.zeros_like(C)
    with npusim.Device("950") as device:
        kernel(A, B, c)
    np.testing.assert_array_equal(c, C)
    assert device.trace.hazards == []
