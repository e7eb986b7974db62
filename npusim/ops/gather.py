"""Picking rows of a table by index: the GatherV2 kernel."""

from math import prod
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.errors import ProgramError
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import move_step
from npusim.kernels.layout.joins import TILING_NOTE, even_split
from npusim.kernels.partition import cut, fit_tile, partition_tiles
from npusim.kernels.pipeline import Pipeline
from npusim.ops import checks
from npusim.ops.movement import axis_of, contiguous, produce
from npusim.ops.registry import op
from npusim.program import BufferAllocator, Copy, Program, Ring, Stream
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.pipes import MTE2, MTE3

_KERNEL = "GatherV2"


@op("aclnnEmbedding")
def embedding(plan: Plan, weight: Tensor, indices: Tensor, out: Tensor | None = None) -> Tensor:
    checks.require_tensors(weight=weight, indices=indices)
    checks.require(weight.ndim == 2, f"weight has {weight.ndim} dimensions, but must have two")
    return gather_v2(plan, weight, 0, indices, out)


@op("aclnnIndexSelect")
def index_select(
    plan: Plan, self: Tensor, dim: int, index: Tensor, out: Tensor | None = None
) -> Tensor:
    checks.require_tensors(index=index)
    checks.require(index.ndim <= 1, f"index has {index.ndim} dimensions, but must have one")
    return gather_v2(plan, self, dim, index if index.ndim else index.view((1,)), out)


@op("aclnnGatherV2")
def gather_v2(
    plan: Plan, self: Tensor, dim: int, index: Tensor, out: Tensor | None = None
) -> Tensor:
    """The axis `dim` gives way to the axes of `index`."""
    checks.require_tensors(self=self, index=index, out=out or self)
    cause = f"the indices are {index.dtype}; use int32 or int64"
    checks.require(index.dtype in (dt.INT32, dt.INT64), cause)
    axis = axis_of(dim, self.ndim)
    before, length, after = self.shape[:axis], self.shape[axis], self.shape[axis + 1 :]
    checks.require(length or not index.elements, f"axis {axis} is empty, so no index is valid")
    shape = (*before, *index.shape, *after)
    out = out or plan.output(shape, self.dtype)
    checks.require_shape("out", out, shape)
    checks.require(out.dtype is self.dtype, f"out is {out.dtype}, but the table is {self.dtype}")
    if not out.elements:
        return out
    table = contiguous(plan, self).view((prod(before), length, prod(after)))
    indices = contiguous(plan, index).view((index.elements,))
    flat = table.shape[0], index.elements, table.shape[2]

    def compute(result: Tensor) -> None:
        _gather(plan, table, indices, result.view(flat))

    return produce(plan, out, self.dtype, compute, [table, indices])


def _picked(table: Array, indices: Array) -> Any:
    outside = indices[(indices < 0) | (indices >= table.shape[1])]
    if outside.size:
        raise ProgramError(
            f"{_KERNEL}: index {outside[0]} is out of range for an axis of {table.shape[1]}"
        )
    return table[:, indices]


def _gather(plan: Plan, table: Tensor, indices: Tensor, out: Tensor) -> None:
    """Each of `table` and `out` has three axes, and the indices run along the middle one."""
    dtype, length, copies = table.dtype, table.shape[1], plan.tiling.buffers or 2
    room_bytes = plan.product.vector.unified_buffer_bytes
    is_kept = table.size_bytes <= room_bytes * plan.product.tiling.kept_table_share
    index_bytes = ceil_div(indices.dtype.size_bytes, table.shape[2])
    elements, cores = even_split(
        plan, out, room_bytes // 2, copies * (dtype.size_bytes + index_bytes)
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
        pipeline, whole = Pipeline(_KERNEL, [chosen], [picked]), kept.tile(table.shape)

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
        ring = Ring(_KERNEL, copies, MTE2, MTE3)

        def body(start: Shape, size: Shape) -> Stream:
            slot, source = ring.next(), rows_under(table, start, size)
            index, rows = chosen.tile(size[1:2], slot), picked.tile(size, slot)
            # Every other row stands for the chosen ones: the same bytes, one burst for each row.
            plane, row, column = source.strides
            priced = source.view(size, (plane, 2 * row, column))
            yield ring.acquire
            yield Copy(index, indices.narrow(0, start[1], size[1]))
            yield Copy(rows, priced, convert=lambda _, *x: _picked(*x), extras=(source, index))
            yield from (ring.publish, ring.receive, Copy(cut(out, start, size), rows), ring.release)

        yield from ring.open()
        yield from partition.loops(core, body)

    groups = partition.groups(from_buffer if is_kept else from_memory)
    inputs, key = [table, indices], (tile, cores)
    plan.kernels.append(
        Program(
            _KERNEL, "vector", groups, inputs, [out], allocator.buffers, key, tiles=partition.tiles
        )
    )
    plan.note(TILING_NOTE)
    plan.note("The time does not depend on the indices: they are taken to be all different.")
