"""Loads, stores and moves of Vec tiles."""

import numpy as np
import pytest

import npusim
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from tests.tile_snippets import defined

Any32 = pl.Tensor[[...], pl.DT_FP32]


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def vec(shape, slot=0, layout=None, valid_shape=None, compact=None):
    kind = pl.TileType(shape, pl.DT_FP32, valid_shape=valid_shape, layout=layout, compact=compact)
    return pl.make_tile_group(type=kind, addrs=slot * 0x4000, mutex_ids=[slot]).current()


def run(body, x, y, blocks=1):
    """Run `body(x, y)` on vector cores, and give the kinds of its hazards."""

    @pl.jit
    def kernel(x: Any32, y: Any32):
        with pl.section_vector():
            body(x, y)

    with npusim.Device("950") as device:
        kernel[None, blocks](x, y)
    return [hazard["kind"] for hazard in device.trace.hazards]


def test_order_picks_the_axes_and_tile_offsets_scale_only_those():
    def body(x, y):
        tile = vec([4, 8])
        pl.load_tile(tile, x, [1, 2, 1], order=[0, 2])
        pl.store_tile(y, tile, [1, 0])

    x, y = counting(8, 3, 16), np.zeros((8, 8), np.float32)
    assert run(body, x, y) == []
    np.testing.assert_array_equal(y, np.vstack([np.zeros((4, 8)), x[4:, 2, 8:]]))


def test_a_descending_order_transposes():
    def body(x, y):
        tile = vec([8, 16])
        pl.load(tile, x, [2, 1], order=[1, 0])
        pl.store(y, tile, [0, 0])

    x, y = counting(20, 10), np.zeros((8, 16), np.float32)
    assert run(body, x, y) == []
    np.testing.assert_array_equal(y, x[2:18, 1:9].T)


def test_set_stride_spaces_the_rows_but_not_the_offsets():
    def body(x, y):
        tile = vec([2, 8])
        pl.set_stride(x, [24, 1])
        pl.load(tile, x, [1, 0])
        pl.store(y, tile, [0, 0])

    x, y = counting(6, 8), np.zeros((2, 8), np.float32)
    assert run(body, x, y) == []
    np.testing.assert_array_equal(y, x[[1, 4]])


def test_atomic_stores_of_several_blocks_add_up_without_a_race():
    def body(x, y):
        tile = vec([1, 8])
        pl.load(tile, x, [pl.get_block_idx(), 0])
        pl.store(y, tile, [0], atomic=pl.AtomicType.AtomicAdd)

    x, y = counting(4, 8), np.ones(8, np.float32)
    assert run(body, x, y, blocks=4) == []
    np.testing.assert_array_equal(y, 1 + x.sum(0))


@pytest.mark.parametrize("offsets", [[2, 0], [1, 4], [0, 4], [-1, 3], [9, 0]])
def test_a_store_past_the_tensor_is_reported_and_clipped_to_its_bytes(offsets):
    def body(x, y):
        tile = vec([3, 8])
        pl.load(tile, x, [0, 0])
        pl.store(y, tile, offsets)

    x, y = 1 + counting(3, 8), np.zeros((4, 8), np.float32)
    assert run(body, x, y) == ["out-of-bounds"]
    wider = np.zeros(128)
    wider[8 + offsets[0] * 8 + offsets[1] :][:24] = x.ravel()
    np.testing.assert_array_equal(y.ravel(), wider[8:40])


def test_a_tail_with_a_valid_shape_stays_inside():
    def body(x, y):
        tile = vec([8, 8])
        pl.set_validshape(tile, [3, 5])
        pl.load(tile, x, [1, 2])
        pl.store(y, tile, [0, 0])

    x, y = counting(4, 7), np.zeros((3, 5), np.float32)
    assert run(body, x, y) == []
    np.testing.assert_array_equal(y, x[1:, 2:])


@pytest.mark.parametrize(("compact", "strip_rows"), [(None, 32), (1, 16), (2, 17)])
def test_an_nz_tile_lies_in_strips_as_an_alias_sees_it(compact, strip_rows):
    def body(x, y):
        plain, raw = vec([16, 16]), vec([64, 8], 1)
        strips = vec([32, 16], 1, pl.NZ, [16, 16], compact)
        pl.load(plain, x, [0, 0])
        pl.move(strips, plain, [0, 0])
        pl.store(y, raw[:16, :], [0, 0])
        pl.store(y, raw[strip_rows : strip_rows + 16, :], [16, 0])

    x, y = counting(16, 16), np.zeros((32, 8), np.float32)
    assert run(body, x, y) == []
    np.testing.assert_array_equal(y, np.vstack([x[:, :8], x[:, 8:]]))


@pytest.mark.parametrize("layout", [pl.ND, pl.NZ, pl.ZN])
@pytest.mark.parametrize("at", [(0, 0), (8, 16), (3, 5)])
def test_move_inserts_into_a_larger_tile_and_extracts_from_one(layout, at):
    def body(x, y):
        small, large, back = vec([16, 16]), vec([32, 32], 1, layout), vec([8, 8], 2)
        pl.load(small, x, [0, 0])
        pl.move(large, small, at)
        pl.move(back, large, [at[0] + 6, at[1] + 7])
        pl.store(y, back, [0, 0])

    x, y = counting(16, 16), np.zeros((8, 8), np.float32)
    assert run(body, x, y) == []
    np.testing.assert_array_equal(y, x[6:14, 7:15])


def test_an_nz_tensor_is_written_in_strips():
    def body(x, y):
        tile = vec([16, 16])
        pl.load(tile, x, [0, 0])
        pl.store(pl.make_tensor(y, [2, 16, 16], layout=pl.NZ), tile, [1, 0, 0])

    x, y = counting(16, 16), np.zeros((2, 2, 16, 8), np.float32)
    assert run(body, x, y) == []
    assert not y[0].any()
    np.testing.assert_array_equal(y[1], [x[:, :8], x[:, 8:]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pl.load(x, t, [0, 0])", "destination first"),
        ("pl.load(t, x, [0])", "takes 2 offsets"),
        ("pl.load(t, x, [0, 0], order=[1, 1])", "two axes"),
        ("pl.store(x, t, [0, 0], order=[1, 0])", "ascending"),
        ("pl.store(x, t, [0, 0], scale=2.0)", "need an Acc tile"),
        ("pl.store(x, t, [0, 0], atomic=True)", "pl.AtomicType"),
        ("pl.load(t, pl.make_tensor(x, [8, 8], dtype=pl.DT_FP16), [0, 0])", "pl.cast"),
        ("pl.move(t, x)", "two tiles"),
    ],
)
def test_misuse_is_refused(text, message):
    action = defined("t, x", text, globals())

    def body(x, y):
        action(vec([8, 8]), x)

    with pytest.raises(ParserSyntaxError, match=message):
        run(body, counting(8, 8), counting(8, 8))
