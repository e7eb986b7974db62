import operator
from functools import partial

import numpy as np
import pytest
import torch

import npusim
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from tests.vector_kernels import run_tiles

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.normal(size=(3, 8, 32)).astype("f4")
WHOLE, SMALL = RANDOM.integers(-99, 99, (8, 32), "i4"), RANDOM.integers(1, 9, (8, 32), "i4")
ROWS, COLUMNS = B[:, :1], B[:1]
SHUFFLE = RANDOM.permutation(A.size).astype("i4").reshape(A.shape)

# The op, what its tiles hold, and PyTorch's value for the first of them.
CASES = {
    "add": (pl.add, (C, A, B), lambda _, a, b: a + b),
    "sub": (pl.sub, (C, A, B), lambda _, a, b: a - b),
    "sub scalar": (lambda o, a: pl.sub(o, a, 2), (C, A), lambda _, a: a - 2),
    "muls": (lambda o, a: pl.muls(o, a, 0.5), (C, A), lambda _, a: a / 2),
    "div": (pl.div, (C, A, B), lambda _, a, b: a / b),
    "div integers": (pl.div, (WHOLE, WHOLE, SMALL), lambda _, a, b: (a / b).trunc()),
    "maximum": (pl.maximum, (C, A, B), lambda _, a, b: a.maximum(b)),
    "minimum": (lambda o, a: pl.minimum(o, a, 0.5), (C, A), lambda _, a: a.clamp(max=0.5)),
    "and_": (pl.and_, (WHOLE, WHOLE, SMALL), lambda _, a, b: a & b),
    "xor": (pl.xor, (WHOLE, WHOLE, SMALL, SMALL), lambda _, a, b, t: a ^ b),
    "shl": (pl.shl, (WHOLE, WHOLE, SMALL), lambda _, a, b: a << b),
    "shr": (pl.shr, (WHOLE, WHOLE, SMALL), lambda _, a, b: a >> b),
    **{
        name: (getattr(pl, name), (C, A), lambda _, a, f=name: getattr(a, f)())
        for name in ("abs", "neg", "relu", "exp", "log", "sqrt", "rsqrt")
    },
    "recip": (pl.recip, (C, A), lambda _, a: 1 / a),
    "expands": (lambda o: pl.expands(o, -1.5), (C,), lambda o: o.fill_(-1.5)),
    "fill_index": (
        lambda o: pl.fill_index(o, 5),
        (WHOLE[:1],),
        lambda _: torch.arange(5, 37)[None],
    ),
    "sum rows": (pl.sum, (ROWS, A, C), lambda _, a, t: a.sum(1, True)),
    "sum columns": (partial(pl.sum, dim=1), (COLUMNS, A, C), lambda _, a, t: a.sum(0, True)),
    "row_max": (pl.row_max, (ROWS, A, C), lambda _, a, t: a.amax(1, True)),
    "min columns": (partial(pl.minimum, dim=1), (COLUMNS, A, C), lambda _, a, t: a.amin(0, True)),
    "argmax": (pl.argmax, (WHOLE[:, :1], A, C), lambda _, a, t: a.argmax(1, True)),
    "argmin": (partial(pl.argmin, dim=1), (WHOLE[:1], A, C), lambda _, a, t: a.argmin(0, True)),
    "expand_sub": (pl.expand_sub, (C, A, ROWS), lambda _, a, b: a - b),
    "expand_max": (partial(pl.expand_max, dim=1), (C, A, COLUMNS), lambda _, a, b: a.maximum(b)),
    "row_expand_div": (pl.row_expand_div, (C, A, ROWS), lambda _, a, b: a / b),
    "col_expand_mul": (pl.col_expand_mul, (C, A, COLUMNS), lambda _, a, b: a * b),
    "axpy": (lambda o, a: pl.axpy(o, a, 3.0), (C, A.astype("f2")), lambda o, a: o + 3 * a.float()),
    "addc": (pl.addc, (C, A, B, C), lambda _, a, b, c: a + b + c),
    "fused_mul_add": (pl.fused_mul_add, (C, A, B), lambda o, a, b: o * a + b),
    "fused_mul_add_relu": (pl.fused_mul_add_relu, (C, A, B), lambda o, a, b: (o * a + b).relu()),
    "mul_add_dst": (pl.mul_add_dst, (C, A, B), lambda o, a, b: a * b + o),
    "add_relu": (pl.add_relu, (C, A, B), lambda _, a, b: (a + b).relu()),
    "sub_relu overwrites lhs": (
        lambda a, o, b: pl.sub_relu(o, a, b),
        (A, C, B),
        lambda a, _, b: a - b,
    ),
    "sub_relu_cast": (
        partial(pl.sub_relu_cast, target_type=pl.DT_FP16, mode=pl.RoundMode.CAST_RINT),
        (C.astype("f2"), A, B),
        lambda _, a, b: (a - b).relu().half(),
    ),
    "mul_cast": (
        partial(pl.mul_cast, target_type=pl.DT_INT32, mode=pl.RoundMode.CAST_FLOOR),
        (WHOLE, A, B),
        lambda _, a, b: (a * b).floor(),
    ),
    "cast rounds ties away": (
        pl.cast,
        (WHOLE, (WHOLE / 2).astype("f4")),
        lambda _, a: (a + a.sign() / 2).trunc(),
    ),
    "quant": (
        pl.quant,
        (WHOLE.astype("i1"), A * 99, ROWS),
        lambda _, a, s: (a * s).round().clamp(-128, 127),
    ),
    "quant with offsets": (
        lambda o, a, s, z: pl.quant(o, a, s, mode=pl.QuantMode.ASYM, offset=z),
        (WHOLE.astype("u1"), A * 99, ROWS, SMALL[:, :1].astype("f4")),
        lambda _, a, s, z: ((a * s).round() + z).clamp(0, 255),
    ),
    "dequant": (pl.dequant, (C, WHOLE.astype("i1"), ROWS, -ROWS), lambda _, a, s, z: (a - z) * s),
    "transpose": (pl.transpose, (C.T, A), lambda _, a: a.T),
    "gather": (pl.gather, (C, A, SHUFFLE, WHOLE), lambda _, a, i, t: a.take(i.long())),
    "gather with an offset": (
        partial(pl.gather, offset=16),
        (C, A, SMALL, WHOLE),
        lambda _, a, i, t: a.take(i.long() + 16),
    ),
    "scatter": (pl.scatter, (C, A[:2], SHUFFLE[:2]), lambda o, a, i: o.put(i.long(), a)),
    "gatherb": (
        pl.gatherb,
        (C, A, np.arange(992, -1, -32).astype("u4").reshape(8, 4)),
        lambda _, a, i: a.reshape(32, 8).flip(0).reshape(8, 32),
    ),
    "gathermask": (partial(pl.gathermask, pattern_mode=5), (C[:, :8], A), lambda _, a: a[:, 2::4]),
}


@pytest.mark.parametrize("name", CASES)
def test_values(name):
    op, arrays, reference = CASES[name]
    expected = reference(*(torch.tensor(array) for array in arrays)).numpy()
    np.testing.assert_allclose(run_tiles(op, *arrays)[0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("by_scalar", [False, True])
def test_a_comparison_selects(name, by_scalar):
    compare = getattr(pl, name)

    def body(out, mask, x, y, a, b):
        compare(mask, x, 4 if by_scalar else y)
        pl.select(out, mask, a, 7.0 if by_scalar else b, y)

    x, y = SMALL.astype("f2"), SMALL[::-1].astype("f2")
    found = run_tiles(body, C, WHOLE.astype("u1"), x, y, A, B)[0]
    truths = getattr(operator, name)(x, 4 if by_scalar else y)
    np.testing.assert_array_equal(found, np.where(truths, A, 7 if by_scalar else B))


def test_float16_column_sums_match_the_published_ones():
    x = (-8 + 0.25 * np.arange(64 * 128)).astype("f2").reshape(64, 128)
    found = run_tiles(partial(pl.sum, dim=1), x[:1], x, x)[0]
    assert found[0, :8].tolist() == [63904] * 3 + [64160] * 3 + [64192] * 2


def test_a_reduction_reads_only_the_valid_region():
    def body(out, x, tmp):
        pl.set_validshape(x, [3, 5])
        pl.maximum(out, x, tmp, dim=0)

    found = run_tiles(body, ROWS, A, C)[0]
    assert found[:, 0].tolist() == [*A[:3, :5].max(1), *ROWS[3:, 0]]


@pytest.mark.parametrize(("name", "function"), [("partadd", np.add), ("partmin", np.minimum)])
def test_part_ops_copy_where_one_source_ends(name, function):
    op = getattr(pl, name)

    def body(out, x, y):
        pl.set_validshape(x, [3, 5])
        op(out, x, y)

    expected = B.copy()
    expected[:3, :5] = function(A, B)[:3, :5]
    np.testing.assert_array_equal(run_tiles(body, C, A, B)[0], expected)


def test_tile_ops_ignore_the_vector_mask():
    def body(out, x):
        pl.set_mask_count()
        pl.set_vec_mask(0, 3)
        pl.neg(out, x)
        pl.set_mask_norm()
        pl.reset_mask()

    np.testing.assert_array_equal(run_tiles(body, C, A)[0], -A)


@pytest.mark.parametrize(("pad", "value"), [("zero", 0), ("max", 65504), ("min", -65504)])
@pytest.mark.parametrize("mode", ["NORMAL", "EXPAND", "INPLACE"])
def test_fillpad(pad, value, mode):
    def body(out, x):
        src = out if mode == "INPLACE" else x
        pl.set_validshape(src, [3, 5])
        pl.fillpad(out, src, mode=pl.FillPadMode[mode])

    x = A.astype("f2")
    found = run_tiles(body, x, x[:4, :16] if mode == "EXPAND" else x, pad=pl.TilePad[pad])[0]
    np.testing.assert_array_equal(
        found, np.pad(x[:3, :5], [(0, 5), (0, 27)], constant_values=value)
    )


def test_matrix_tiles_are_filled_and_padded():
    @pl.jit()
    def kernel(x: pl.Tensor[[32, 32], pl.DT_FP16], out: pl.Tensor[[32, 32], pl.DT_FP32]):
        space = pl.MemorySpace
        kind = pl.TileType([32, 32], pl.DT_FP16, space.Mat, pad=pl.TilePad.zero)
        mats = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
        left = pl.make_tile(pl.TileType([32, 32], pl.DT_FP16, space.Left), addr=0)
        right = pl.make_tile(pl.TileType([32, 32], pl.DT_FP16, space.Right), addr=0)
        result = pl.make_tile(pl.TileType([32, 32], pl.DT_FP32, space.Acc), addr=0)
        with pl.section_cube():
            pl.load(mats[0], x, [0, 0])
            pl.set_validshape(mats[0], [5, 19])
            pl.fillpad(mats[0], mats[0], mode=pl.FillPadMode.INPLACE)
            pl.set_validshape(mats[0], [32, 32])
            pl.expands(mats[1], 2.0)
            pl.move(left, mats[0])
            pl.move(right, mats[1])
            pl.system.bar_all()
            pl.matmul(result, left, right)
            pl.system.bar_all()
            pl.store(out, result, [0, 0])

    x, out = np.tile(WHOLE, (4, 1)).astype("f2"), np.zeros((32, 32), "f4")
    with npusim.Device("950"):
        kernel(x, out)
    assert out[:, 0].tolist() == [*(2 * WHOLE[:5, :19].sum(1)), *[0] * 27]


def test_an_index_outside_its_tile_is_reported():
    run_tiles(pl.gather, C, A, SHUFFLE + 1, WHOLE, hazards=["out-of-bounds"])


@pytest.mark.parametrize(("cmp_mode", "compare"), [(0, np.equal), (4, np.greater)])
def test_gather_collects_matches(cmp_mode, compare):
    x, zeros = SMALL[:1], np.zeros((1, 32), "u4")
    op = partial(pl.gather, cmp_mode=cmp_mode)
    found, _, _, sizes, _ = run_tiles(op, zeros, x, 0 * x + 4, zeros, zeros)
    assert found[0, : sizes[0, 0] // 4].tolist() == np.flatnonzero(compare(x, 4)).tolist()


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("merges_blocks", [True, False])
def test_a_sort_of_128_values(dtype, merges_blocks):
    x, width = RANDOM.integers(-50, 50, (1, 128)).astype(dtype), 8 // np.dtype(dtype).itemsize

    def body(out, groups, tmp, values, indices):
        pl.sort32(groups, values, indices)
        if merges_blocks:
            pl.mrgsort(out, groups, block_len=32 * width)
        else:
            a, b, c, d = (groups[:, n * 32 * width : (n + 1) * 32 * width] for n in range(4))
            pl.mrgsort2(a, b, out, tmp, c, d)

    room = np.zeros((1, 128 * width), dtype)
    found = run_tiles(body, room, room, room, x, np.arange(128, dtype="u4")[None])[0]
    values, indices = torch.tensor(x).sort(descending=True, stable=True)
    assert found[:, ::width].tolist() == values.tolist()
    assert found.view("u4")[:, 1::2].tolist() == indices.tolist()


def test_a_merge_can_stop_at_the_first_exhausted_list():
    a, b = np.float32([[9, 0, 7, 0]]), np.float32([[8, 0, 1, 0]])
    room = np.full((1, 8), -1, "f4")
    found = run_tiles(partial(pl.mrgsort2, exhausted=True), a, b, room, room)[2]
    assert found[0, ::2].tolist() == [9, 8, 7, -1]


@pytest.mark.parametrize(
    ("values", "prefix", "is_msb", "counted"),
    [
        (np.uint16([[0x0102, 0x0305, 0x0307]]), [[3]], True, [1, 3, 3]),
        (np.uint16([[0x0102, 0x0305, 0x0307]]), [[3]], False, [5, 7]),
        (np.uint32([[0x01020304, 0x09020305]]), [[0]], True, [1, 9]),
        (np.uint32([[0x01020304, 0x09020305]]), [[1, 1], [2, 2], [3, 3]], False, [4]),
    ],
)
def test_histograms_are_running_counts(values, prefix, is_msb, counted):
    op = partial(pl.histogram, is_msb=is_msb)
    found = run_tiles(op, np.zeros((1, 256), "u4"), values, np.uint8(prefix))[0]
    assert found[0].tolist() == [sum(digit <= top for digit in counted) for top in range(256)]


@pytest.mark.parametrize(
    ("op", "arrays", "cause"),
    [
        (pl.exp, (WHOLE, WHOLE), "int32 is not supported"),
        (lambda o, a: pl.shl(o, a, 2), (WHOLE, WHOLE), "rhs must be a tile"),
        (lambda o, a: pl.xor(o, a, a, a), (WHOLE, WHOLE), "tmp must not overlap lhs"),
        (partial(pl.sum, dim=2), (ROWS, A, C), "dim must be 0"),
        (pl.sum, (COLUMNS, A, C), r"must hold \[8, 1\]"),
        (pl.argmax, (ROWS, A, C), "float32 is not supported for out"),
        (pl.gt, (C, A, B), "use uint8"),
        (partial(pl.cast, mode=pl.RoundMode.CAST_ODD), (WHOLE, A), "only float32 to float16"),
        (partial(pl.cast, mode="floor"), (WHOLE, A), "must be a pl.RoundMode"),
        (partial(pl.mul_cast, target_type=pl.DT_FP16), (C, A, B), "target_type must be"),
        (partial(pl.quant, mode=pl.QuantMode.ASYM), (C, A, ROWS), "pass offset="),
        (pl.partadd, (C, A[:2], B[:4]), "one source must have the valid shape"),
        (pl.fillpad, (C, A), "names no fill value"),
        (lambda t: pl.transpose(t, t), (A[:, :8],), "must not overlap"),
        (pl.scatter, (C, A, SHUFFLE.astype("i2")), "int16 is not supported for idx"),
        (partial(pl.gathermask, pattern_mode=8), (C, A), "1 to 7"),
        (pl.sort32, (C, A[:, :16], SMALL.astype("u4")), "pass a tmp tile"),
        (partial(pl.mrgsort, block_len=3), (C[:1], A[:1]), "multiple of 2"),
    ],
)
def test_refusals(op, arrays, cause):
    with pytest.raises(ParserSyntaxError, match=cause):
        run_tiles(op, *arrays)
