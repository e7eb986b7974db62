"""Writes tile-v1.trace. README.md has the command."""

import numpy as np

import npusim

device = npusim.install("950pr")

import pypto_pro.language as pl  # noqa: E402

Rows = pl.Tensor[[pl.DYNAMIC, 256], pl.DT_FP32]


@pl.jit()
def square(x: Rows, y: Rows):
    kind = pl.TileType(shape=[32, 256], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    with pl.section_vector():
        for row in pl.range(32 * pl.get_block_idx(), x.shape[0], 32 * pl.get_block_num()):
            tile = tiles.next()
            pl.set_validshape(tile, [pl.min(32, x.shape[0] - row), 256])
            pl.load(tile, x, [row, 0])
            pl.mul(tile, tile, tile)
            pl.store(y, tile, [row, 0])


# It has no sync on purpose, so that the trace holds hazards.
@pl.jit()
def unsynced_copy(x: Rows, y: Rows):
    kind = pl.TileType(shape=[32, 256], dtype=pl.DT_FP32)
    tile = pl.make_tile(kind, addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.store(y, tile, [0, 0])


x = np.random.default_rng(0).random((200, 256), np.float32)
y = np.empty_like(x)
square[None, 2](x, y)
assert (y == x * x).all()
unsynced_copy[None, 1](x, y)
device.trace.save("tile-v1.trace")
