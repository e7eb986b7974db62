"""`pipeline=`: relu(a @ b) @ b, doubled, in four stages on the cube and the vector cores."""

import numpy as np
import pytest

import npusim
from npusim.frontends.pypto_pro import language as pl
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from tests.tile_snippets import tile

F32, SIDE = pl.DT_FP32, 32
Matrix = pl.Tensor[[pl.DYNAMIC, SIDE], F32]
SQUARE, HALF = (SIDE, SIDE), (SIDE // 2, SIDE)


def ring(space, shape, address, ids, forward, backward):
    kind = pl.TileType(shape, F32, pl.MemorySpace[space])
    return pl.make_tile_group(kind, address, ids, fwd_ids=forward, bwd_ids=backward)


def times_b(source, results):
    left, acc = tile(10, SQUARE, F32, None, "Left"), tile(11, SQUARE, F32, None, "Acc")
    pl.move(left, source)
    pl.matmul(acc, left, tile(12, SQUARE, F32, None, "Right"))
    pl.move(results.next(), acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)


@pl.pipeline.stage
def first(a, place, products):
    rows = tile(13, SQUARE, F32, None, "Mat")
    pl.load(rows, a, [place.row, 0])
    times_b(rows, products)


@pl.pipeline.stage
def activate(products, hidden):
    product, strips = products.next(), tile(14, HALF, F32, pl.NZ)
    pl.relu(product, product)
    pl.move(strips, product)
    pl.insert(hidden.next(), strips, [pl.get_subblock_idx() * SIDE // 2, 0])


@pl.pipeline.stage
def second(hidden, results):
    times_b(hidden.next(), results)


@pl.pipeline.stage
def finish(c, place, results):
    result = results.next()
    pl.add(result, result, result)
    pl.store(c, result, [place.row + pl.get_subblock_idx() * SIDE // 2, 0])


def layers(a: Matrix, b: Matrix, c: Matrix):
    products = ring("Vec", HALF, 0, [0, 1], [0, 1], [2, 3])
    hidden = ring("Mat", SQUARE, 0, [2, 3, 4], [4, 5, 6], [7, 8, 9])
    results = ring("Vec", HALF, 8192, [5, 6], [10, 11], [12, 13])
    place = pl.struct("Place", row=0)
    with pl.section_cube():
        weights = tile(15, SQUARE, F32, None, "Mat")
        pl.load(weights, b, [0, 0])
        pl.move(tile(12, SQUARE, F32, None, "Right"), weights)
    for row in pl.range(pl.get_block_idx() // pl.get_subblock_num() * SIDE, a.shape[0], 2 * SIDE):
        place.row = row
        with pl.section_cube():
            first(a, place, products)
        with pl.section_vector():
            activate(products, hidden)
        with pl.section_cube():
            second(hidden, results)
        with pl.section_vector():
            finish(c, place, results)


def run(config, tiles=16, **options):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (n, SIDE)).astype(np.float32) for n in (tiles * SIDE, SIDE))
    c = np.zeros_like(a)
    with npusim.Device("950", **options) as device:
        pl.jit(pipeline=config)(layers)[2](a, b, c)
    return np.array_equal(c, 2 * np.maximum(a @ b, 0) @ b), device.trace


@pytest.mark.parametrize("shortcuts", [True, False])
@pytest.mark.parametrize(("preload", "tiles"), [(1, 16), (2, 16), (2, 3), (2, 1)])
def test_the_stages_are_synced_and_drained(preload, tiles, shortcuts):
    is_right, trace = run(pl.pipeline.PipelineConfig(preload), tiles, shortcuts=shortcuts)
    assert trace.hazards == []
    assert is_right


def test_preloading_overlaps_the_cores():
    is_right, serial = run(pl.pipeline.PipelineConfig(sync_only=True))
    assert is_right
    assert serial.hazards == []
    assert run(pl.pipeline.PipelineConfig(preload=2))[1].total_us < serial.total_us


def test_without_a_pipeline_nothing_orders_the_stages():
    assert "read-after-write" in {hazard["kind"] for hazard in run(None, 2)[1].hazards}


def test_stages_must_alternate():
    @pl.jit(pipeline=pl.pipeline.PipelineConfig())
    def kernel(a: Matrix):
        for _ in pl.range(2):
            with pl.section_vector():
                activate(a, a)
                finish(a, a, a)

    with npusim.Device("950"), pytest.raises(ParserSyntaxError, match="must alternate"):
        kernel(np.zeros(SQUARE, np.float32))
