"""The speed of users' tile kernels. Run: python benchmarks/tile.py

Each run defines its kernel anew on a new device, so it pays for compiling and tracing.
"""

import sys
from functools import partial

import numpy as np
from engine import bare_simpy
from measure import ratio, report

import npusim

PRODUCT = npusim.install("950").product
import pypto_pro.language as pl  # noqa: E402

vf = pl.Vf
TILE, CORES = 8192, 64
Halves = pl.Tensor[[pl.DYNAMIC, TILE], pl.DT_FP16]
Floats = pl.Tensor[[pl.DYNAMIC, 4096], pl.DT_FP32]


def add(x: Halves, y: Halves, z: Halves):
    kind = pl.TileType(shape=[1, TILE], dtype=pl.DT_FP16)
    xs = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    ys = pl.make_tile_group(type=kind, addrs=4 * TILE, mutex_ids=[2, 3])
    zs = pl.make_tile_group(type=kind, addrs=8 * TILE, mutex_ids=[4, 5])
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            a, b, c = xs.next(), ys.next(), zs.next()
            pl.load(a, x, [row, 0])
            pl.load(b, y, [row, 0])
            pl.add(c, a, b)
            pl.store(z, c, [row, 0])


@pl.vector_function
def silu_of(tile):
    every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    for register in pl.range(0, 128):
        value = vf.load_align(tile, register * 64)
        power = vf.exp(value, every)
        total = vf.adds(power, 1.0, every)
        share = vf.div(power, total, every)
        result = vf.mul(share, value, every)
        vf.store_align(tile + register * 64, result, every)


def silu(x: Floats, y: Floats):
    kind = pl.TileType(shape=[2, 4096], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for row in pl.range(2 * pl.get_block_idx(), x.shape[0], 2 * pl.get_block_num()):
            tile = tiles.next()
            pl.load(tile, x, [row, 0])
            silu_of(tile)
            pl.store(y, tile, [row, 0])


def launch(kernel, timing_only, *arrays):
    with npusim.Device(PRODUCT, timing_only=timing_only):
        pl.jit(auto_mutex=True)(kernel)[None, CORES](*arrays)


def numpy_add(x, y):
    return (x.astype(np.float32) + y.astype(np.float32)).astype(np.float16)


def numpy_silu(x):
    power = np.exp(x)
    return power / (power + 1) * x


def main():
    rng, rows = np.random.default_rng(0), (1 << 24) // TILE
    x, y = rng.standard_normal((2, rows, TILE), np.float32).astype(np.float16)
    z, large = np.empty_like(x), np.empty((3, 16 * rows, TILE), np.float16)
    a = rng.standard_normal((4096, 4096), np.float32)
    b = np.empty_like(a)
    timed, bare = partial(launch, add, True, x, y, z), partial(bare_simpy, rows)
    by_numpy = partial(numpy_silu, a)
    figures = [
        ("add, timing-only, over bare SimPy", timed, bare, 1),
        ("16 times the add, over the add", partial(launch, add, True, *large), timed, 2),
        ("add, over NumPy", partial(launch, add, False, x, y, z), partial(numpy_add, x, y), 3),
        ("SiLU, timing-only, over NumPy", partial(launch, silu, True, a, b), by_numpy, 1),
        ("SiLU, over NumPy", partial(launch, silu, False, a, b), by_numpy, 10),
    ]
    met = [report(name, ratio(work, baseline), most) for name, work, baseline, most in figures]
    np.testing.assert_array_equal(z, numpy_add(x, y))
    np.testing.assert_allclose(b, numpy_silu(a), rtol=1e-5, atol=1e-6)
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
