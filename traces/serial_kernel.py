"""Writes serial-v2.trace. README.md has the command."""

import numpy as np

import npusim

device = npusim.install("950pr", timing_only=True)

import pypto_pro.language as pl  # noqa: E402

Rows = pl.Tensor[[1024, 4096], pl.DT_FP32]


@pl.jit()
def exponential(x: Rows, y: Rows):
    kind = pl.TileType(shape=[2, 4096], dtype=pl.DT_FP32)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0])
    with pl.section_vector():
        for row in pl.range(2 * pl.get_block_idx(), 1024, 2 * pl.get_block_num()):
            tile = tiles.next()
            pl.load(tile, x, [row, 0])
            for _ in pl.range(0, 8):
                pl.exp(tile, tile)
            pl.store(y, tile, [row, 0])


x = np.zeros((1024, 4096), np.float32)
exponential[None, 32](x, np.empty_like(x))
device.trace.save("serial-v2.trace")
