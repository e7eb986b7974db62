"""Kernels whose tiles, buffers and blocks can be edited as `explain` advises."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

import npusim
from npusim.frontends.pypto_pro import language as pl

vf = pl.Vf
F16, F32 = pl.DT_FP16, pl.DT_FP32
Floats, Halves = (pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype] for dtype in (F32, F16))
MTE2, V, MTE3 = pl.PipeType.MTE2, pl.PipeType.V, pl.PipeType.MTE3


@dataclass(frozen=True)
class Case:
    """`grows` is the axis of the tile along which the kernel's inner loop goes."""

    make: object
    shape: tuple
    tile: tuple
    depths: tuple
    blocks: int
    grows: int = 0

    def run(self, launches=1, **options):
        with npusim.Device("950", **{"timing_only": True, **options}) as device:
            kernel, arguments = self.make(self)
            for _ in range(launches):
                kernel[None, self.blocks](*arguments)
        assert device.trace.hazards == []
        return device.trace

    def edited(self, trace, settings):
        """As an author would follow the advice."""
        names = [group.name for group in trace.calls[0].kernels[0].outline.tile_groups]
        depths = settings.get("depths", {})
        tile = list(self.tile)
        tile[self.grows] = int(tile[self.grows] * settings.get("tile_factor", 1))
        if factor := settings.get("row_factor"):
            tile = [tile[0] // factor, tile[1] * factor]
        return replace(
            self,
            tile=tuple(tile),
            depths=tuple(depths.get(n, old) for n, old in zip(names, self.depths, strict=False)),
            blocks=settings.get("blocks", self.blocks),
        )

    def placed(self, *sizes_bytes):
        """The address and the mutex ids of each group, end to end."""
        room = [size * depth for size, depth in zip(sizes_bytes, self.depths, strict=True)]
        ids = [list(range(4 * n, 4 * n + depth)) for n, depth in enumerate(self.depths)]
        return [0, *accumulate(room)], ids


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def exponentials(case):
    """In place, in one group."""
    (rows, columns), (_, ids) = case.tile, case.placed(0)

    @pl.jit()
    def kernel(x: Floats, y: Floats):
        tiles = pl.make_tile_group(pl.TileType([rows, columns], F32), 0, ids[0])
        across = x.shape[1] // columns
        with pl.section_vector():
            for n in pl.range(pl.get_block_idx(), x.shape[0] // rows * across, pl.get_block_num()):
                tile = tiles.next()
                pl.load(tile, x, [n // across * rows, n % across * columns])
                for _ in pl.range(0, 6):
                    pl.exp(tile, tile)
                pl.store(y, tile, [n // across * rows, n % across * columns])

    return kernel, (zeros(*case.shape), zeros(*case.shape))


def swish(case):
    """A vector function, from one group to another."""
    rows, columns = case.tile
    addresses, ids = case.placed(*[4 * rows * columns] * 2)

    @pl.vector_function
    def body(out, source):
        mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=F32)
        for i in pl.range(0, rows * columns // 64):
            value = vf.load_align(source, i * 64)
            power = vf.exp(value, mask)
            share = vf.div(power, vf.adds(power, 1.0, mask), mask)
            vf.store_align(out + i * 64, vf.mul(share, value, mask), mask)

    @pl.jit()
    def kernel(x: Floats, y: Floats):
        kind = pl.TileType([rows, columns], F32)
        ins = pl.make_tile_group(kind, addresses[0], ids[0])
        outs = pl.make_tile_group(kind, addresses[1], ids[1])
        with pl.section_vector():
            for row in pl.range(rows * pl.get_block_idx(), x.shape[0], rows * pl.get_block_num()):
                source, out = ins.next(), outs.next()
                pl.load(source, x, [row, 0])
                body(out, source)
                pl.store(y, out, [row, 0])

    return kernel, (zeros(*case.shape), zeros(*case.shape))


def row_peaks(case):
    """The largest of each row's exponentials, in an inner loop along the row."""
    rows, columns = case.tile
    addresses, ids = case.placed(4 * rows * columns, 32 * rows, 32 * rows)

    @pl.jit()
    def kernel(x: Floats, y: Floats):
        column = pl.TileType([rows, 8], F32, valid_shape=[rows, 1])
        ins = pl.make_tile_group(pl.TileType([rows, columns], F32), addresses[0], ids[0])
        parts = pl.make_tile_group(column, addresses[1], ids[1])
        totals = pl.make_tile_group(column, addresses[2], ids[2])
        with pl.section_vector():
            for row in pl.range(rows * pl.get_block_idx(), x.shape[0], rows * pl.get_block_num()):
                total = totals.next()
                pl.expands(total, 0.0)
                for start in pl.range(0, x.shape[1], columns):
                    tile, part = ins.next(), parts.next()
                    pl.load(tile, x, [row, start])
                    pl.exp(tile, tile)
                    pl.exp(tile, tile)
                    pl.row_max(part, tile, tile)
                    pl.maximum(total, total, part)
                pl.store(y, total, [row, 0])

    return kernel, (zeros(*case.shape), zeros(case.shape[0], 1))


def matmul(case):
    """The shape and the tile are M, N and K."""
    (m, n, k), space = case.tile, pl.MemorySpace
    addresses, ids = case.placed(2 * m * k, 2 * k * n, 0, 0, 0)

    @pl.jit()
    def kernel(a: Halves, b: Halves, c: Floats):
        a1s = pl.make_tile_group(pl.TileType([m, k], F16, space.Mat), 0, ids[0])
        b1s = pl.make_tile_group(pl.TileType([k, n], F16, space.Mat), addresses[1], ids[1])
        lefts = pl.make_tile_group(pl.TileType([m, k], F16, space.Left), 0, ids[2])
        rights = pl.make_tile_group(pl.TileType([k, n], F16, space.Right), 0, ids[3])
        sums = pl.make_tile_group(pl.TileType([m, n], F32, space.Acc), 0, ids[4])
        across = b.shape[1] // n
        with pl.section_cube():
            for t in pl.range(pl.get_block_idx(), a.shape[0] // m * across, pl.get_block_num()):
                total = sums.next()
                for start in pl.range(0, a.shape[1], k):
                    a1, b1, left, right = a1s.next(), b1s.next(), lefts.next(), rights.next()
                    pl.load(a1, a, [t // across * m, start])
                    pl.load(b1, b, [start, t % across * n])
                    pl.move(left, a1)
                    pl.move(right, b1)
                    if start == 0:
                        pl.matmul(total, left, right)
                    else:
                        pl.matmul_acc(total, total, left, right)
                pl.store(c, total, [t // across * m, t % across * n])

    rows, columns, inner = case.shape
    halves = (zeros(*shape, dtype=np.float16) for shape in ((rows, inner), (inner, columns)))
    return kernel, (*halves, zeros(rows, columns))


def with_barriers(case):
    """A loop as it is first written: single tiles, and a barrier after each step."""
    rows, columns = case.tile

    @pl.jit()
    def kernel(x: Floats, y: Floats):
        source = pl.make_tile(pl.TileType([rows, columns], F32), addr=0)
        out = pl.make_tile(pl.TileType([rows, columns], F32), addr=4 * rows * columns)
        with pl.section_vector():
            for row in pl.range(rows * pl.get_block_idx(), x.shape[0], rows * pl.get_block_num()):
                pl.load(source, x, [row, 0])
                pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id=0)
                pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id=0)
                pl.exp(out, source)
                pl.system.sync_src(set_pipe=V, wait_pipe=MTE3, event_id=0)
                pl.system.sync_dst(set_pipe=V, wait_pipe=MTE3, event_id=0)
                pl.store(y, out, [row, 0])
                pl.system.bar_all()

    return kernel, (zeros(*case.shape), zeros(*case.shape))


def with_locks(case):
    """The same with tile groups."""
    rows, columns = case.tile
    addresses, ids = case.placed(*[4 * rows * columns] * 2)

    @pl.jit()
    def kernel(x: Floats, y: Floats):
        ins = pl.make_tile_group(pl.TileType([rows, columns], F32), addresses[0], ids[0])
        outs = pl.make_tile_group(pl.TileType([rows, columns], F32), addresses[1], ids[1])
        with pl.section_vector():
            for row in pl.range(rows * pl.get_block_idx(), x.shape[0], rows * pl.get_block_num()):
                source, out = ins.next(), outs.next()
                pl.load(source, x, [row, 0])
                pl.exp(out, source)
                pl.store(y, out, [row, 0])

    return kernel, (zeros(*case.shape), zeros(*case.shape))
