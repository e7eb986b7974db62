"""The Transpose kernel. Its tiling is not published; this one follows the timings that are."""

from functools import cache
from math import prod

from npusim.base.dtypes import UINT16
from npusim.base.tensor import Shape, Tensor, bursts, ceil_div
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import unchanged
from npusim.kernels.partition import cut, fit_tile, inner_first, merge_axes, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import move_step

# The transposing instruction takes a square of 16-bit words with this side.
_SIDE = 16


@kernel("Transpose TransposeD")
def transpose(build: Builder, source: Tensor) -> None:
    """Copies a permuted view into a dense tensor of its shape."""
    target = build.out
    load, store = merge_axes(target.shape, [source, target])
    shape, dtype, vector = store.shape, store.dtype, build.product.vector
    across = inner_first(load)
    transposes = bool(across) and across[0] != len(shape) - 1
    block = BLOCK_BYTES // dtype.size_bytes
    ragged_sides = sum(shape[axis] % block != 0 for axis in {*across[:1], len(shape) - 1})
    in_strips = vector.register_based and transposes and dtype.size_bytes == 2
    serial = not vector.register_based or (transposes and not in_strips)
    copies = build.tiling.buffers or (1 if serial else 2)

    least = build.product.tiling.transpose_share_elements if in_strips else block
    cores = min(build.cores(), ceil_div(store.elements, least))
    room = max(1, vector.unified_buffer_bytes // (4 * copies * dtype.size_bytes))
    elements = build.tiling.tile_elements or min(room, ceil_div(store.elements, cores))
    if in_strips:
        # A burst that straddles two blocks takes two transfer slots, as two of half the length do.
        tile = _strip(shape, across, elements, _SIDE // 2 if ragged_sides else _SIDE)
    else:
        tile = fit_tile(shape, elements, block, across if transposes else ())
    loop = TileLoop(build, partition_tiles(shape, tile, cores))
    loop.rings([dtype], [dtype], prod(tile), copies)

    @cache
    def steps(size: Shape) -> tuple[Step, ...]:
        if vector.register_based:
            return (move_step(dtype, prod(size), "transpose" if transposes else "move"),)
        if not transposes and not ragged_sides:
            row, _ = bursts(size[-1:], load.strides[-1:])
            return (move_step(dtype, row, calls=prod(size) // row),)
        # Rows that are not whole blocks are padded, or packed, by transposing them there and back.
        squares = ceil_div(prod(size) * max(2, dtype.size_bytes), 2 * _SIDE**2)
        return (Step("transpose", UINT16, _SIDE**2, squares * (transposes + 2 * ragged_sides)),)

    def work(start: Shape, size: Shape) -> TileWork:
        return TileWork([cut(load, start, size)], [cut(store, start, size)], unchanged, steps(size))

    loop.finish(work, [source], [target], serial=copies == 1)
    build.note("The vendor's tiling of Transpose is not published; a likely one is timed.")


def _strip(shape: Shape, across: Shape, elements: int, width: int) -> Shape:
    """A tile that is `width` wide in the target's rows, and long in the source's."""
    tile = [1] * len(shape)
    tile[-1] = min(width, shape[-1], elements)
    others = [axis for axis in reversed(across) if axis != len(shape) - 1]
    lengths = fit_tile(tuple(shape[axis] for axis in others), elements // tile[-1], _SIDE)
    for axis, length in zip(others, lengths, strict=True):
        tile[axis] = length
    return tuple(tile)
