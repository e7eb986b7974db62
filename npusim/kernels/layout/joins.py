"""Kernels that put one tensor together from pieces."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import move_step
from npusim.kernels.elementwise.splits import round_down
from npusim.kernels.partition import TileRun, cut, fit_tile, loop_over, merge_axes, partition_tiles
from npusim.kernels.pipeline import Pipeline
from npusim.program import BufferAllocator, Program, Stream, group_blocks
from npusim.program.buffers import BLOCK_BYTES

TILING_NOTE = "The vendor's tiling of this kernel is not published; tiles fill the buffer."
_MOST_SIDE_BY_SIDE = 32
_Shares = tuple[tuple[tuple[int, TileRun], ...], ...]


def even_split(plan: Plan, out: Tensor, room_bytes: int, bytes_per_element: int) -> tuple[int, int]:
    """The elements of a tile, and the cores, for a kernel that writes `out`."""
    cores = plan.cores(plan.product.vector.cores)
    if not plan.tiling.cores:
        cores = min(cores, ceil_div(out.size_bytes, plan.product.tiling.least_share_bytes))
    fitting = round_down(room_bytes // bytes_per_element, BLOCK_BYTES)
    return plan.tiling.tile_elements or min(fitting, ceil_div(out.elements, cores)), cores


def side_by_side(plan: Plan, kernel: str, sources: Sequence[Tensor], out: Tensor) -> None:
    """Join contiguous matrices along their rows, into a contiguous one."""
    (rows, width), dtype, copies = out.shape, out.dtype, plan.tiling.buffers or 2
    # Each buffer is rounded up to a block.
    room_bytes = plan.product.vector.unified_buffer_bytes - BLOCK_BYTES * copies * (
        len(sources) + 1
    )
    tile, cores = even_split(plan, out, max(1, room_bytes), 2 * copies * dtype.size_bytes)
    if width > tile or len(sources) > _MOST_SIDE_BY_SIDE:
        starts = accumulate((source.shape[1] for source in sources), initial=0)
        places = [out.narrow(1, at, s.shape[1]) for at, s in zip(starts, sources, strict=False)]
        assemble(plan, kernel, list(zip(sources, places, strict=True)), out)
        return
    # Short rows are joined in the unified buffer, so that every transfer is one long burst.
    height = fit_tile((rows,), tile // width, 1)
    partition, allocator = partition_tiles((rows,), height, cores), BufferAllocator()
    *inputs, output = (
        allocator.add(f"operand {n}", Space.UB, dtype, height[0] * tensor.shape[1], copies)
        for n, tensor in enumerate((*sources, out))
    )

    def stream(core: int) -> Stream:
        pipeline = Pipeline(kernel, inputs, [output])

        def body(start: Shape, size: Shape) -> Stream:
            *loads, store = (tensor.narrow(0, start[0], size[0]) for tensor in (*sources, out))
            steps = tuple(move_step(dtype, load.elements) for load in loads)
            return pipeline.tile(loads, [store], lambda *tiles: np.hstack(tiles), steps)

        yield from pipeline.open()
        yield from partition.loops(core, body)

    groups, key = partition.groups(stream), (height, cores)
    plan.kernels.append(
        Program(
            kernel, "vector", groups, sources, [out], allocator.buffers, key, tiles=partition.tiles
        )
    )
    plan.note(TILING_NOTE)


def assemble(
    plan: Plan, kernel: str, pieces: Sequence[tuple[Tensor | Array, Tensor]], out: Tensor
) -> None:
    """Write each piece, a tensor or one value, to its own view of `out`."""
    pieces = [(source, place) for source, place in pieces if place.elements]
    if not pieces:
        return
    dtype, copies = out.dtype, plan.tiling.buffers or 2
    room_bytes = plan.product.vector.unified_buffer_bytes
    tile, cores = even_split(plan, out, room_bytes, 2 * copies * dtype.size_bytes)
    views = [
        merge_axes(place.shape, [source, place] if isinstance(source, Tensor) else [place])
        for source, place in pieces
    ]
    shares = _shares(tuple(own[-1].shape for own in views), tile, cores, dtype.size_bytes)
    allocator = BufferAllocator()
    rings = [allocator.add(role, Space.UB, dtype, tile, copies) for role in ("input", "output")]

    def stream(core: int) -> Stream:
        pipeline = Pipeline(kernel, rings[:1], rings[1:])

        def body(index: int, start: Shape, size: Shape) -> Stream:
            *loads, store = (cut(view, start, size) for view in views[index])
            step = move_step(dtype, store.elements, "move" if loads else "duplicate")
            return pipeline.tile(loads, [store], lambda tile=pieces[index][0]: tile, (step,))

        yield from pipeline.open()
        yield from (loop_over(run, partial(body, index)) for index, run in shares[core])

    signatures = (tuple((i, run.shape, run.count) for i, run in share) for share in shares)
    groups = group_blocks(signatures, stream)
    sources = [source for source, _ in pieces if isinstance(source, Tensor)]
    key = tile, cores, tuple((len(own), own[-1].shape, own[-1].strides) for own in views)
    tiles = sum(run.count for share in shares for _, run in share)
    plan.kernels.append(
        Program(kernel, "vector", groups, sources, [out], allocator.buffers, key, tiles=tiles)
    )
    plan.note(TILING_NOTE)


@lru_cache(maxsize=1024)
def _shares(shapes: tuple[Shape, ...], tile: int, cores: int, item_bytes: int) -> _Shares:
    """Each core's runs, by piece. A piece starts on the core after the last one's."""
    shares: list[list[tuple[int, TileRun]]] = [[] for _ in range(cores)]
    first = 0
    for index, shape in enumerate(shapes):
        partition = partition_tiles(shape, fit_tile(shape, tile, BLOCK_BYTES // item_bytes), cores)
        for core, runs in enumerate(partition.runs):
            shares[(first + core) % cores] += [(index, run) for run in runs]
        first += partition.tiles
    return tuple(tuple(share) for share in shares if share)
