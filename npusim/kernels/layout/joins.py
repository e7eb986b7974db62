"""Kernels that put one tensor together from pieces, or take it apart."""

from collections.abc import Sequence
from itertools import accumulate, zip_longest

import numpy as np

from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor
from npusim.kernels.builder import TILING_NOTE, Builder
from npusim.kernels.elementwise.formula import unchanged
from npusim.kernels.partition import cut, fit_tile, join_pieces, merge_axes, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork, even_split
from npusim.kernels.spec import kernel
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import move_step

_MOST_SIDE_BY_SIDE = 32


@kernel("ConcatD Concat ConcatV2 ConcatV2D", "Pack")
def join(build: Builder, *sources: Tensor) -> None:
    """Contiguous matrices, side by side in a contiguous one."""
    out, copies = build.out, build.copies
    (rows, width), dtype = out.shape, out.dtype
    # Each buffer is rounded up to a block.
    spare_bytes = BLOCK_BYTES * copies * (len(sources) + 1)
    room_bytes = max(1, build.product.vector.unified_buffer_bytes - spare_bytes)
    tile, cores = even_split(build, out, room_bytes, 2 * copies * dtype.size_bytes)
    if width > tile or len(sources) > _MOST_SIDE_BY_SIDE:
        _assemble(build, list(zip(sources, _columns(out, sources), strict=True)), sources, [out])
        return
    # Short rows are joined in the unified buffer, so that every transfer is one long burst.
    height = fit_tile((rows,), tile // width, 1)
    loop = TileLoop(build, partition_tiles((rows,), height, cores))
    for source in sources:
        loop.rings([dtype], [], height[0] * source.shape[1])
    loop.rings([], [dtype], height[0] * width)

    def work(start: Shape, size: Shape) -> TileWork:
        *loads, store = (tensor.narrow(0, start[0], size[0]) for tensor in (*sources, out))
        steps = tuple(move_step(dtype, load.elements) for load in loads)
        return TileWork(loads, [store], lambda *tiles: np.hstack(tiles), steps)

    loop.finish(work, sources, [out])
    build.note(TILING_NOTE)


@kernel("Split SplitD", "SplitV SplitVD", "Unpack")
def split(build: Builder, whole: Tensor) -> None:
    """The inverse of `join`."""
    parts = build.outputs
    _assemble(build, list(zip(_columns(whole, parts), parts, strict=True)), [whole], parts)


@kernel("PadV3 Pad PadD PadV2 PadV3D")
def pad(build: Builder, source: Tensor, *, before: Shape = ()) -> None:
    """`before` has the padding ahead of the data on each axis. The meaning gives its value."""
    inside, margins = build.out, []
    fits = source.ndim == inside.ndim and all(map(int.__le__, source.shape, inside.shape))
    require(fits, "the output is not the input with padding")
    require(len(before) in (0, source.ndim), "before must have a length for each axis")
    if not before:
        build.note("Padding is taken to be a constant, all of it after the data.")
    for axis, (ahead, length) in enumerate(zip_longest(before, source.shape, fillvalue=0)):
        end = ahead + length
        require(ahead >= 0 and end <= inside.shape[axis], "the padded input exceeds the output")
        margins += [
            inside.narrow(axis, 0, ahead),
            inside.narrow(axis, end, inside.shape[axis] - end),
        ]
        inside = inside.narrow(axis, ahead, length)
    pieces = [(source, inside), *((None, margin) for margin in margins)]
    _assemble(build, pieces, [source] if source.elements else [], [build.out])


def _columns(whole: Tensor, parts: Sequence[Tensor]) -> list[Tensor]:
    starts = accumulate((part.shape[1] for part in parts), initial=0)
    return [whole.narrow(1, at, part.shape[1]) for at, part in zip(starts, parts, strict=False)]


def _assemble(
    build: Builder,
    pieces: Sequence[tuple[Tensor | None, Tensor]],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
) -> None:
    """Copy each piece's source to its place. A place without a source gets the meaning's value."""
    whole = outputs[0] if len(outputs) == 1 else inputs[0]
    dtype, room_bytes = whole.dtype, build.product.vector.unified_buffer_bytes
    tile, cores = even_split(build, whole, room_bytes, 2 * build.copies * dtype.size_bytes)
    views = [
        merge_axes(place.shape, [source, place] if source else [place])
        for source, place in pieces
        if place.elements
    ]
    shapes, block = [own[-1].shape for own in views], BLOCK_BYTES // dtype.size_bytes
    parts = (partition_tiles(shape, fit_tile(shape, tile, block), cores) for shape in shapes)
    loop = TileLoop(build, join_pieces(parts, cores))
    loop.rings([dtype], [dtype], tile)

    def work(start: Shape, size: Shape, index: int) -> TileWork:
        *loads, store = (cut(view, start, size) for view in views[index])
        step = move_step(dtype, store.elements, "move" if loads else "duplicate")
        return TileWork(loads, [store], unchanged if loads else build.meaning, (step,))

    loop.finish(work, inputs, outputs)
    build.note(TILING_NOTE)
