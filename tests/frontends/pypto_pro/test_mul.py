import ml_dtypes
import numpy as np
import pytest
import torch

import npusim
from npusim.base.dtypes import dtype_of
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from tests.vector_kernels import run_tiles

INTEGERS = ["int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32"]


@pl.jit()
def multiply(
    a: pl.Tensor[[64, 64], pl.DT_FP32],
    b: pl.Tensor[[64, 64], pl.DT_FP32],
    out: pl.Tensor[[64, 64], pl.DT_FP32],
):
    kind = pl.TileType(shape=[64, 64], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1, 2])
    with pl.section_vector():
        pl.load(tiles[0], a, [0, 0])
        pl.load(tiles[1], b, [0, 0])
        pl.mul(tiles[2], tiles[0], tiles[1])
        pl.store(out, tiles[2], [0, 0])


def test_the_published_output():
    index = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)
    out = np.zeros_like(index)
    with npusim.Device("950") as device:
        multiply(1 + 0.25 * index, 10 + 0.5 * index, out)
    assert out[0, :4].tolist() == [10, 13.125, 16.5, 20.125]
    assert out[1:4, 0].tolist() == [714, 2442, 5194]
    assert not device.trace.hazards


def sample(dtype, seed):
    random = np.random.default_rng(seed)
    if dtype in FLOATS:
        return (random.normal(size=(4, 32)) * 9).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, (4, 32), dtype)


def product(a, b):
    """PyTorch's product of floats, and the exact one of integers, wrapped."""
    if a.dtype.name in FLOATS:
        x, y = (torch.tensor(v.astype("f4")).to(getattr(torch, a.dtype.name)) for v in (a, b))
        return (x * y).float().numpy().astype(a.dtype)
    return (a.astype(object) * b.astype(object) % 2**64).astype(np.uint64).astype(a.dtype)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize("target", [0, 1, 2], ids=["apart", "over lhs", "over rhs"])
def test_tile_by_tile(dtype, target):
    expected = [sample(dtype, seed) for seed in range(3)]
    found = run_tiles(lambda *tiles: pl.mul(tiles[target], tiles[1], tiles[2]), *expected)
    expected[target] = product(expected[1], expected[2])
    assert [x.tolist() for x in found] == [x.tolist() for x in expected]


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
@pytest.mark.parametrize("target", [0, 1], ids=["apart", "in place"])
@pytest.mark.parametrize("scalar", [-3, 2.7])
def test_tile_by_scalar(dtype, target, scalar):
    expected = [sample(dtype, seed) for seed in range(2)]
    found = run_tiles(lambda *tiles: pl.mul(tiles[target], tiles[1], scalar), *expected)
    expected[target] = product(expected[1], np.full((4, 32), scalar).astype(dtype))
    assert [x.tolist() for x in found] == [x.tolist() for x in expected]


def test_a_scalar_read_from_memory_and_a_valid_shape():
    def body(out, x):
        pl.set_validshape(out, [2, 5])
        pl.mul(out=out, lhs=x, rhs=x[3, 1])

    x = np.arange(32, dtype=np.int32).reshape(4, 8)
    expected = np.zeros_like(x)
    expected[:2, :5] = x[:2, :5] * 25
    assert run_tiles(body, 0 * x, x)[0].tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool", ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize("by_scalar", [False, True])
def test_other_dtypes_are_refused(dtype, by_scalar):
    x = np.ones((2, 32), dtype)
    with pytest.raises(ParserSyntaxError, match=f"pl.mul: the dtype {dtype_of(x.dtype)} is not"):
        run_tiles(lambda t: pl.mul(t, t, 2 if by_scalar else t), x)


@pytest.mark.parametrize("odd_one", range(3))
@pytest.mark.parametrize(
    ("other", "cause"),
    [(np.ones((2, 8), "i4"), "dtype mismatch"), (np.ones((2, 16), "f4"), "shape mismatch")],
)
def test_mismatches_are_refused(odd_one, other, cause):
    arrays = [other if n == odd_one else np.ones((2, 8), "f4") for n in range(3)]
    with pytest.raises(ParserSyntaxError, match=rf"\.py:\d+: pl.mul: {cause}"):
        run_tiles(pl.mul, *arrays)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda t: pl.mul(t, 2.0, t), "lhs must be a tile, not float"),
        (lambda t: pl.mul(t, t, "2"), "rhs must be a tile, not str"),
    ],
)
def test_other_operands_are_refused(body, cause):
    with pytest.raises(ParserSyntaxError, match=cause):
        run_tiles(body, np.ones((2, 8), "f4"))
