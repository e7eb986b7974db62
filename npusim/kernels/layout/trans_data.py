"""TransData: conversion between a plain layout and one that keeps an axis in blocks."""

from math import prod

from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div, round_down
from npusim.kernels.builder import TILING_NOTE, Builder, no_values
from npusim.kernels.partition import cut, fit_tile, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import move_step

_BLOCKED_FORMATS = ("FRACTAL_NZ", "NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D")


@kernel("TransData", timing_only=True)
def trans_data(build: Builder, source: Tensor, *, format: str, to_blocked: bool) -> None:
    """The blocked end has its stored shape, and the plain one has its channels on axis 1."""
    plain, blocked = (source, build.out) if to_blocked else (build.out, source)
    require(format in _BLOCKED_FORMATS, f"format must be one of {_BLOCKED_FORMATS}")
    fits = plain.ndim >= 2 and blocked.ndim >= 4 and 0 < plain.elements <= blocked.elements
    require(fits, f"{list(blocked.shape)} is not {list(plain.shape)} in {format}")
    flat, blocks = _views(plain, blocked, format)
    dtype, lanes = plain.dtype, blocks.shape[3]
    # A filter takes more work for each byte, and is shared out four times as finely.
    weighed_bytes = plain.size_bytes * (4 if "FRACTAL_Z" in format else 1)
    elements, cores = _split(build, weighed_bytes, blocked)
    # The axis along which one side runs, where that is not the last, gets a side of the tile.
    across = (1,) if format == "FRACTAL_NZ" else (0,) if "FRACTAL_Z" in format else ()
    batch, count, length = fit_tile(blocks.shape[:3], max(1, elements // lanes), 16, across)
    tile = batch, count * lanes, length
    loop = TileLoop(build, partition_tiles(flat.shape, tile, cores))
    loop.rings([dtype], [dtype], prod(tile))

    def steps(size: Shape) -> tuple[Step, ...]:
        if format == "FRACTAL_NZ":
            return (move_step(dtype, prod(size) // size[1], calls=size[1]),)
        transposed = move_step(dtype, prod(size), "transpose")
        # The blocks of one filter end up apart, and each takes an instruction to place.
        return (
            (transposed, move_step(dtype, lanes, calls=prod(size[:3]))) if across else (transposed,)
        )

    def work(start: Shape, size: Shape) -> TileWork:
        padded = size[0], ceil_div(size[1], lanes), size[2], lanes
        corner = start[0], start[1] // lanes, start[2], 0
        ends = [cut(flat, start, size)], [cut(blocks, corner, padded)]
        loads, stores = ends if to_blocked else ends[::-1]
        return TileWork(loads, stores, no_values, steps(padded))

    loop.finish(work, [source], [build.out])
    build.note(TILING_NOTE)


def _views(plain: Tensor, blocked: Tensor, format: str) -> tuple[Tensor, Tensor]:
    """(batch, the axis that is cut, the rest), and (batch, block, the rest, within a block)."""
    lanes = blocked.shape[-1]
    if format == "FRACTAL_NZ":
        flat = plain.view((prod(plain.shape[:-2]), *plain.shape[-2:])).permute(0, 2, 1)
    else:
        flat = plain.view((*plain.shape[:2], prod(plain.shape[2:])))
    batch, channels, length = flat.shape
    count = ceil_div(channels, lanes)
    is_inside = batch * count * length * lanes <= blocked.elements
    require(is_inside, f"{list(blocked.shape)} is too small for {list(plain.shape)}")
    if "FRACTAL_Z" in format:
        filters = blocked.elements // (count * length * lanes)
        stored = blocked.view((count, length, filters, lanes)).permute(2, 0, 1, 3)
        return flat, stored.narrow(0, 0, batch)
    padded = prod(blocked.shape[-3:-1]) if format == "FRACTAL_NZ" else length
    return flat, blocked.view((batch, count, padded, lanes)).narrow(2, 0, length)


@kernel("MemSet", timing_only=True)
def mem_set(build: Builder) -> None:
    """Clears what the next kernel fills only in part, or adds to."""
    out = build.out.view((build.out.elements,))
    elements, cores = _split(build, out.size_bytes, out)
    loop = TileLoop(build, partition_tiles(out.shape, (elements,), cores))
    loop.rings([], [out.dtype], elements)

    def work(start: Shape, size: Shape) -> TileWork:
        steps = (move_step(out.dtype, size[0], "duplicate"),)
        return TileWork([], [cut(out, start, size)], no_values, steps)

    loop.finish(work, [], [out])


def _split(build: Builder, size_bytes: int, blocked: Tensor) -> tuple[int, int]:
    """The elements of a tile, and the cores."""
    product = build.product
    shares = ceil_div(size_bytes, product.tiling.trans_data_share_bytes)
    cores = build.tiling.cores or min(build.cores(), shares)
    fitting = product.vector.unified_buffer_bytes // (2 * build.copies * blocked.dtype.size_bytes)
    even = min(round_down(fitting, BLOCK_BYTES), ceil_div(blocked.elements, cores))
    return build.tiling.tile_elements or even, cores
