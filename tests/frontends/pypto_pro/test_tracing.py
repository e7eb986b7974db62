"""Tracing, folding, skipping and replay agree with the run that takes no shortcut."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.frontends.pypto_pro import language as pl

vf = pl.Vf
WIDTH = 256
Rows = pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32]
Numbers = pl.Tensor[[1, 8], pl.DT_INT32]
FAULTS = ["unlocked", "same rows", "overlapping rows", "long tail", "one round unlocked"]


@pl.vector_function
def scaled(tile, registers, is_running):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    total = vf.load_align(tile, 0)
    # One target exists before its first round, and the other does not.
    value = vf.load_align(tile, 64)
    for at in pl.range(0, registers):
        value = vf.load_align(tile, at * 64)
        if is_running:
            total = vf.add(total, value, every)
            value = vf.muls(total, 0.5, every)
        else:
            square = vf.mul(value, value, every)
            value = vf.mul(square, value, every)
        vf.store_align(tile + at * 64, value, every)


def make_kernel(height, buffers, is_interleaved, work, fault):
    @pl.jit(auto_mutex=fault != "unlocked")
    def kernel(x: Rows, y: Rows):
        kind = pl.TileType(shape=[height, WIDTH], dtype=pl.DT_FP32)
        tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1, 2][:buffers])
        alias = pl.make_tile(kind, addr=0)
        blocks, block, rows = pl.get_block_num(), pl.get_block_idx(), x.shape[0]
        if is_interleaved:
            first, end, step = block * height, rows, blocks * height
        else:
            share = (rows + blocks - 1) // blocks
            first, end, step = block * share, pl.min(rows, (block + 1) * share), height
        turn = 0
        with pl.section_vector():
            for row in pl.range(first, end, step):
                tile = tiles.next()
                if fault != "long tail":
                    pl.set_validshape(tile, [pl.min(height, end - row), WIDTH])
                pl.load(tile, x, [row, 0])
                if fault == "one round unlocked" and turn == 5:
                    pl.load(alias, x, [0, 0])
                if work == "alternating" and turn % 2 == 1:
                    pl.add(tile, tile, tile)
                elif work in ("lanes", "running"):
                    scaled(tile, WIDTH // 64, work == "running")
                else:
                    pl.mul(tile, tile, tile)
                to = row - first if fault == "same rows" else row
                if fault == "overlapping rows" and row > 0:
                    to = row - 1
                pl.store(y, tile, [to, 0])
                turn = turn + 1

    return kernel


def launched(recipe, blocks, x, in_place=False, **options):
    """Two launches on one device, the second at other addresses."""
    kernel, outputs = make_kernel(*recipe), []
    with npusim.Device("950", **options) as device:
        for scale in (1, 2):
            source = x * scale
            outputs.append(source if in_place else np.zeros_like(x))
            kernel[None, blocks](source, outputs[-1])
    return outputs, device.trace


def hazards_of(trace):
    return {(found["kind"], found["memory"], *found["sources"]) for found in trace.hazards}


def recipes(faults):
    works = st.sampled_from(["square", "alternating", "lanes", "running"])
    return st.tuples(st.integers(1, 3), st.integers(1, 3), st.booleans(), works, faults)


@settings(max_examples=50)
@given(
    recipes(st.none() | st.sampled_from(FAULTS)),
    st.sampled_from([1, 2, 3, 5, 70]),
    st.integers(1, 90),
    st.booleans(),
)
def test_fast_paths_give_the_references_bytes_hazards_and_times(recipe, blocks, rows, in_place):
    x = np.random.default_rng(0).standard_normal((rows, WIDTH), np.float32)
    expected, reference = launched(recipe, blocks, x, in_place, shortcuts=False)
    outputs, fast = launched(recipe, blocks, x, in_place)
    _, timed = launched(recipe, blocks, x, in_place, timing_only=True)
    assert [y.tobytes() for y in outputs] == [y.tobytes() for y in expected]
    assert hazards_of(fast) == hazards_of(timed) == hazards_of(reference)
    times_us = pytest.approx([call.duration_us for call in reference.calls], rel=0.02)
    assert [call.duration_us for call in fast.calls] == times_us
    assert [call.duration_us for call in timed.calls] == times_us


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_among_many_iterations(fault):
    x = np.ones((401, WIDTH), np.float32)
    assert launched((2, 2, True, "square", fault), 4, x, timing_only=True)[1].hazards


def test_a_long_loop_is_skipped_and_its_values_are_right():
    x = np.random.default_rng(0).standard_normal((1001, WIDTH), np.float32)
    (y, _), full = launched((2, 2, True, "square", None), 4, x)
    _, timed = launched((2, 2, True, "square", None), 4, x, timing_only=True)
    np.testing.assert_array_equal(y, x * x)
    assert len(timed.instructions) < len(full.instructions) / 4
    assert timed.total_us == pytest.approx(full.total_us, rel=0.02)
    assert not full.calls[0].notes


def test_a_kernel_that_reads_its_bounds_from_data_names_the_line():
    @pl.jit()
    def kernel(x: Rows, counts: Numbers):
        tile = pl.make_tile_group(
            type=pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0]
        ).next()
        with pl.section_vector():
            for row in pl.range(0, counts[0, 0]):
                pl.load(tile, x, [row, 0])
                pl.add(tile, tile, tile)
                pl.store(x, tile, [row, 0])

    x = np.ones((4, WIDTH), np.float32)
    with npusim.Device("950") as device:
        for count in (1, 3):
            kernel(x, np.full((1, 8), count, np.int32))
    assert x[:, 0].tolist() == [4, 2, 2, 1]
    line = kernel.inlined.__code__.co_firstlineno + 6
    assert f"test_tracing.py:{line} " in device.trace.calls[0].notes[0]


def test_a_relaunch_gives_the_values_of_its_own_inputs(monkeypatch):
    monkeypatch.setattr("npusim.engine.relaunch._LEAST_INSTRUCTIONS", 1)
    kernel = make_kernel(2, 2, True, "square", None)
    with npusim.Device("950"):
        for value in (2, 2, 2, 2, 3, 3):
            y = np.zeros((40, WIDTH), np.float32)
            kernel[None, 4](np.full_like(y, value), y)
            assert (y == value**2).all()
