"""Reading a table at indices that pick whole rows."""

from math import prod
from typing import Any

from npusim.base.dtypes import Array
from npusim.base.errors import ProgramError, require
from npusim.base.tensor import Shape, Space, Tensor, axis_of, ceil_div
from npusim.kernels.builder import TILING_NOTE, Builder
from npusim.kernels.partition import as_rows, cut, fit_tile, partition_tiles
from npusim.kernels.pipeline import Pipeline, even_split
from npusim.kernels.spec import kernel
from npusim.program import BufferAllocator, Copy, Ring, Stream
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.pipes import MTE2, MTE3
from npusim.program.steps import move_step


def _picked(table: Array, indices: Array) -> Any:
    outside = indices[(indices < 0) | (indices >= table.shape[1])]
    if outside.size:
        raise ProgramError(
            f"GatherV2: index {outside[0]} is out of range for an axis of {table.shape[1]}"
        )
    return table[:, indices]


@kernel("GatherV2 Gather GatherV2D GatherV3 Embedding")
def gather(build: Builder, table: Tensor, indices: Tensor, *, axis: int | None = None) -> None:
    """The table's `axis` gives way to the axes of `indices`."""
    count, out = indices.elements, build.out
    axes = range(table.ndim) if axis is None else [axis_of(axis, table.ndim)]
    fitting = [a for a in axes if table.elements * count == out.elements * table.shape[a]]
    require(fitting, "no axis of the table gives the output")
    _gather(build, as_rows(table, fitting[0], fitting[0] + 1), indices.view((count,)))


@kernel("Index", "GatherNd", timing_only=True)
def index(build: Builder, table: Tensor, *rest: Tensor | None) -> None:
    """The last input holds the indices."""
    indices = next(filter(None, reversed(rest)), table.view(()))
    count = prod(indices.shape[:-1]) if build.name == "GatherNd" else indices.elements
    width, spare = divmod(build.out.elements, count)
    require(not spare and width <= table.elements, "the indices do not give the output")
    build.note("The indices are taken to pick whole rows, along the leading axes.")
    _gather(build, table.view((1, table.elements // width, width)), indices.view((count,)))


def _gather(build: Builder, table: Tensor, indices: Tensor) -> None:
    """`table` has three axes, and the indices run along the middle one."""
    out = build.result((table.shape[0], indices.elements, table.shape[2]), table.dtype)
    dtype, length, copies = table.dtype, table.shape[1], build.copies
    room_bytes = build.product.vector.unified_buffer_bytes
    is_kept = table.size_bytes <= room_bytes * build.product.tiling.kept_table_share
    index_bytes = ceil_div(indices.dtype.size_bytes, table.shape[2])
    elements, cores = even_split(
        build, out, room_bytes // 2, copies * (dtype.size_bytes + index_bytes)
    )
    planes, rows, width = fit_tile(out.shape, elements, BLOCK_BYTES // dtype.size_bytes)
    tile = planes, rows if is_kept else min(rows, ceil_div(length, 2)), width
    partition, allocator = partition_tiles(out.shape, tile, cores), BufferAllocator()
    chosen = allocator.add("indices", Space.UB, indices.dtype, tile[1], copies)
    picked = allocator.add("rows", Space.UB, dtype, prod(tile), copies)
    kept = allocator.add("table", Space.UB, dtype, table.elements) if is_kept else None

    def rows_under(whole: Tensor, start: Shape, size: Shape) -> Tensor:
        return cut(whole, (start[0], 0, start[2]), (size[0], length, size[2]))

    def from_buffer(core: int) -> Stream:
        assert kept is not None
        pipeline, whole = Pipeline(build.name, [chosen], [picked]), kept.tile(table.shape)

        def body(start: Shape, size: Shape) -> Stream:
            is_aligned = size[2] * dtype.size_bytes % BLOCK_BYTES == 0
            rowwise = move_step(dtype, size[2], calls=size[0] * size[1])
            return pipeline.tile(
                [indices.narrow(0, start[1], size[1])],
                [cut(out, start, size)],
                lambda index, rows: _picked(rows, index),
                (rowwise if is_aligned else move_step(dtype, prod(size), "gather"),),
                reads=[rows_under(whole, start, size)],
            )

        yield from pipeline.open()
        yield from pipeline.keep(whole, table)
        yield from partition.loops(core, body)

    def from_memory(core: int) -> Stream:
        ring = Ring(build.name, copies, MTE2, MTE3)

        def body(start: Shape, size: Shape) -> Stream:
            slot, source = ring.next(), rows_under(table, start, size)
            index, rows = chosen.tile(size[1:2], slot), picked.tile(size, slot)
            # Every other row stands for the chosen ones: the same bytes, one burst for each row.
            plane, row, column = source.strides
            first = start[1] % max(1, length - 2 * size[1] + 2) // 2 * 2
            priced = source.view(size, (plane, 2 * row, column), first * row)
            yield ring.acquire
            yield Copy(index, indices.narrow(0, start[1], size[1]))
            yield Copy(rows, priced, convert=lambda _, *x: _picked(*x), extras=(source, index))
            yield from (ring.publish, ring.receive, Copy(cut(out, start, size), rows), ring.release)

        yield from ring.open()
        yield from partition.loops(core, body)

    groups = partition.groups(from_buffer if is_kept else from_memory)
    build.add("vector", groups, [table, indices], [out], allocator.buffers, partition.tiles)
    build.note(TILING_NOTE)
    build.note("The time does not depend on the indices: they are taken to be all different.")
