"""Choosing the result tile of a matmul, and the order of the tiles."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod, sqrt
from typing import NamedTuple

from npusim.base.tensor import Shape, Tensor, ceil_div, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.cube_core import ACCUMULATOR_BYTES, most_columns
from npusim.product import Product

Tile = tuple[int, int]

_SIDES = (256, 128, 64, 32, 16)
_NARROWEST_HALVED = 64


class _Rates(NamedTuple):
    """What the choice of a tile weighs, in elements a cycle. `l2` and `hbm` are the chip's."""

    edge: int
    depth: float
    hit: float
    miss: float
    store: float
    l2: float
    hbm: float
    burst_cycles: float
    burst_overhead: float


def _tiles(build: Builder, a: Tensor, b: Tensor) -> tuple[Tile, ...]:
    product, dtype, copies = build.product, a.dtype, build.copies
    cube, rows, columns = product.cube, a.shape[-2], b.shape[-1]
    tallest = cube.l0a_bytes // copies // max(32, cube.edge * dtype.size_bytes)
    widest = min(cube.bias_bytes, cube.scaling_bytes) // ACCUMULATOR_BYTES
    most = max(build.tiling.tile_elements or rows * columns, cube.edge**2)
    # Cutting across rows splits lines, so only the side that is not stored in rows is cut finely.
    fine = range(_SIDES[0], 0, -cube.edge)
    heights = dict.fromkeys(min(rows, n, tallest) for n in (fine if a.strides[-1] == 1 else _SIDES))
    rooms = (min(columns, widest, most_columns(product, n, dtype, copies)) for n in heights)
    widths = _SIDES if b.strides[-1] == 1 or rows > _SIDES[0] else fine
    return _fitting(tuple(zip(heights, rooms, strict=True)), widths, most)


@lru_cache(maxsize=1024)
def _fitting(limits: tuple[Tile, ...], widths: Sequence[int], most: int) -> tuple[Tile, ...]:
    return tuple(
        (height, width)
        for height, room in limits
        for width in dict.fromkeys(n if n < room else room for n in widths)
        if height * width <= most and (width in widths or width == limits[-1][1])
    )


def largest_tile(build: Builder, a: Tensor, b: Tensor) -> Tile:
    """The tile that fills L0C, for a kernel that learns its sizes only as it runs."""
    return max(_tiles(build, a, b), key=lambda tile: (prod(tile), tile[1]))


def halved_tile(build: Builder, a: Tensor, b: Tensor, cores: int) -> Tile:
    """The largest tile, halved while most cores would be idle, or would be so in the last wave."""
    height, width = largest_tile(build, a, b)
    while width > _NARROWEST_HALVED and 2 * ceil_div(b.shape[-1], width) <= cores:
        width = next(side for side in _SIDES if side < width)
    waves, rest = divmod(ceil_div(b.shape[-1], width), cores)
    if not (waves and 0 < 2 * rest <= cores):
        return height, width
    # No measurement has a last wave that is still nearly empty, so that is taken to be avoided.
    if 0 < 4 * (ceil_div(b.shape[-1], _SIDES[1]) % cores) <= cores:
        return quickest_tile(build, a, b, cores)
    return height, min(width, _SIDES[1])


def quickest_tile(build: Builder, a: Tensor, b: Tensor, cores: int, hf32: bool = False) -> Tile:
    """The tile that a first-order count favours, for operands with one batch shape."""
    product, size = build.product, a.dtype.size_bytes
    cube, load, hertz = product.cube, product.dma["gm_to_l1"], product.clock_mhz * 1e6
    rates = _Rates(
        cube.edge,
        (hf32 and cube.hf32_depth) or cube.depth.get(a.dtype.name) or cube.depth["default"],
        load.rate_bytes_per_cycle / size,
        (load.miss_rate_bytes_per_cycle or load.rate_bytes_per_cycle) / size,
        product.dma["l0c_to_gm"].rate_bytes_per_cycle / max(2, size),
        product.l2.bandwidth_bytes_per_s / (product.l2.contention or 1.0) / hertz / size,
        product.hbm.bandwidth_bytes_per_s / hertz / size,
        product.transfers.burst_cycles,
        product.transfers.burst_overhead_bytes / size,
    )
    extent = prod(a.shape[:-2]), a.shape[-2], b.shape[-1], a.shape[-1]
    return _quickest(
        _tiles(build, a, b), extent, (a.strides[-1] != 1, b.strides[-1] == 1), cores, rates
    )


@lru_cache(maxsize=1024)
def _quickest(
    tiles: tuple[Tile, ...], extent: Shape, across: tuple[bool, bool], cores: int, rates: _Rates
) -> Tile:
    """`across` marks operands whose bursts are only as long as a side of the tile."""
    batches, rows, columns, depth = extent

    def cycles(tile: Tile) -> float:
        count = batches * ceil_div(rows, tile[0]) * ceil_div(columns, tile[1])
        passes = prod(round_up(side, rates.edge) // rates.edge for side in tile) / rates.depth
        sides = [n + rates.burst_overhead * thin for n, thin in zip(tile, across, strict=True)]
        # The first read of each element is taken to come from HBM.
        missed = batches * (rows + columns) / count / sum(tile) * sum(sides)
        hit = sum(sides) - missed
        pace = (hit / rates.hit + missed / rates.miss) / sum(sides)
        port = sum(
            max(side * pace, rates.burst_cycles * thin)
            for side, thin in zip(sides, across, strict=True)
        )

        def wave(busy: int) -> float:
            loads = max(port, busy * (hit / rates.l2 + missed / rates.hbm))
            # Of two tiles that keep the cube as busy, the one that loads less leaves L2 freer.
            return depth * (max(passes, loads) + (loads + port) / 16) + prod(tile) / rates.store

        whole, rest = divmod(count, cores)
        return whole * wave(cores) + (wave(rest) if rest else 0.0)

    return min(tiles, key=cycles)


def band_of(product: Product, a: Tensor, b: Tensor, tile: Tile, cores: int) -> tuple[int, int]:
    """The axis of the result, and the tiles along it, that the cores finish before they move on.

    L2 keeps that band of the smaller matrix while the larger streams past. Where it cannot, the
    cores still work on a square patch, and share what they read.
    """
    axis = int(b.shape[-1] < a.shape[-2])
    panel_bytes = tile[axis] * a.shape[-1] * a.dtype.size_bytes
    kept = int(product.usable_l2_bytes * product.tiling.kept_matrix_share / panel_bytes)
    return axis - 2, max(1, kept, round(sqrt(cores * tile[1 - axis] / tile[axis])))
