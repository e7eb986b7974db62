import csv

import numpy as np
import pytest

import npusim
from npusim.frontends.pypto_pro import language as pl

Flat = pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP16]


def make_add(tile_elements, buffers):
    @pl.jit()
    def add(x: Flat, y: Flat, z: Flat):
        kind = pl.TileType(shape=[1, tile_elements], dtype=pl.DT_FP16)
        size_bytes = 2 * tile_elements * buffers
        xs = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1][:buffers])
        ys = pl.make_tile_group(type=kind, addrs=size_bytes, mutex_ids=[2, 3][:buffers])
        zs = pl.make_tile_group(type=kind, addrs=2 * size_bytes, mutex_ids=[4, 5][:buffers])
        share = x.shape[1] // pl.get_block_num()
        end = (pl.get_block_idx() + 1) * share
        with pl.section_vector():
            for start in pl.range(end - share, end, tile_elements):
                a, b, c = xs.next(), ys.next(), zs.next()
                if end - start < tile_elements:
                    pl.set_validshape(a, [1, end - start])
                    pl.set_validshape(b, [1, end - start])
                    pl.set_validshape(c, [1, end - start])
                pl.load(a, x, [0, start])
                pl.load(b, y, [0, start])
                pl.add(c, a, b)
                pl.store(z, c, [0, start])

    return add


def overlap_us(trace, first, second):
    rows = trace.instructions
    a, b = (rows[rows["pipe"] == p][["start_us", "end_us"]].to_numpy() for p in (first, second))
    shared = np.minimum(a[:, None, 1], b[:, 1]) - np.maximum(a[:, None, 0], b[:, 0])
    return shared.clip(0).sum()


def test_a_second_buffer_hides_the_compute():
    x, y = np.random.default_rng(0).random((2, 1, 100_000)).astype(np.float16)
    traces = []
    for buffers in (1, 2):
        z = np.zeros_like(x)
        with npusim.Device("950") as device:
            make_add(8192, buffers)(x, y, z)
        np.testing.assert_array_equal(z, x + y)
        assert device.trace.hazards == []
        traces.append(device.trace)
    single, double = traces
    assert double.total_us < 0.8 * single.total_us
    assert overlap_us(single, "MTE2", "V") == 0
    adds = double.instructions.query("pipe == 'V'")
    assert overlap_us(double, "MTE2", "V") > 0.5 * (adds["end_us"] - adds["start_us"]).sum()
    sources = set(double.instructions.query("instruction != 'prologue'")["source"])
    assert len(sources) == 4
    assert all(source.startswith(f"{__file__}:") for source in sources)


@pytest.mark.parametrize("case", ["2", "3", "4"])
def test_add_matches_silicon(shared, case):
    with open(shared / "reference/hardware/add_fp16_8192x8192.csv") as file:
        (row,) = [r for r in csv.DictReader(file) if (r["chip"], r["case"]) == ("950", case)]
    buffers = int(row["buffers"])
    with npusim.Device("950", timing_only=True) as device:
        # The language leaves a kernel less of the buffer than the measured one used.
        room = device.product.vector.unified_buffer_bytes // (3 * buffers * 2) // 256 * 256
        add = make_add(min(int(row["tile_elements"]), room), buffers)
        add[None, int(row["cores"])](*(np.empty((1, 8192 * 8192), np.float16) for _ in range(3)))
    print(f"{device.trace.total_us:.1f} us against {row['task_us']} us")
    assert device.trace.total_us == pytest.approx(float(row["task_us"]), rel=0.1)
    assert device.trace.hazards == []
