"""Gathers and scatters in which every element has an index of its own."""

from math import prod

from npusim.base.errors import require
from npusim.base.tensor import Tensor, axis_of, ceil_div
from npusim.kernels.builder import Builder
from npusim.kernels.indexing.item_tiler import (
    LINE_BYTES,
    Flow,
    itemwise,
    on_one_aicpu,
    scalar,
    threads,
    whole,
)
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import chain, move_step

_WARP_THREADS = 32


def _axis(table: Tensor, indices: Tensor, dim: int | None) -> int:
    """With no `dim`, the last axis on which the shapes differ, or else the last of all."""
    require(table.ndim == indices.ndim > 0, "the indices and the tensor differ in rank")
    differing = [a for a in range(table.ndim) if table.shape[a] != indices.shape[a]]
    return axis_of(max(differing, default=-1) if dim is None else dim, table.ndim)


def _lines_per_thread(table: Tensor, axis: int) -> float:
    """The distinct lines that a warp meets with random indices, for each of its threads."""
    pitch_bytes = prod(table.shape[axis + 1 :]) * table.dtype.size_bytes
    lines = ceil_div(table.shape[axis] * min(pitch_bytes, LINE_BYTES), LINE_BYTES)
    return lines * (1 - (1 - 1 / lines) ** _WARP_THREADS) / _WARP_THREADS


@kernel("GatherElements", "GatherElementsV2", timing_only=True)
def gather_elements(
    build: Builder, table: Tensor, indices: Tensor, *, dim: int | None = None
) -> None:
    out, vector, axis = build.out, build.product.vector, _axis(table, indices, dim)
    require(indices.elements == out.elements, "the indices do not give the output")
    build.note("The indices are taken to be random.")
    work = build.product.work
    count, length, item_bytes = out.elements, indices.shape[axis], table.dtype.size_bytes
    rows, row_bytes = count // length, table.shape[axis] * item_bytes
    if vector.register_based:
        # The core's own cache keeps a short stretch that its threads all pick from.
        is_cached = prod(table.shape[axis:]) * item_bytes <= vector.unified_buffer_bytes // 8
        lines = 0 if is_cached else _lines_per_thread(table, axis)
        fetched = max(min(table.elements, count), int(count * lines) * LINE_BYTES // item_bytes)
        cost = work.thread_gathers + work.line_load_gathers * lines
        loads = [Flow(table, fetched), *whole(indices)]
        itemwise(build, count, loads, whole(out), lambda n: [threads(n, cost)], _WARP_THREADS)
        return
    is_vectorised = build.name.endswith("V2")
    is_short = row_bytes < BLOCK_BYTES and not is_vectorised
    is_held = row_bytes <= vector.unified_buffer_bytes and not is_short
    picked = Flow(table, min(table.elements, rows * table.shape[axis] if is_held else count))

    def steps(n: float) -> list[Step]:
        elements = max(1, int(n * length))
        if not is_held:
            # Each element waits for device memory, after a division for each of its coordinates.
            return [
                scalar(elements * (work.far_element_values + work.coordinate_values * table.ndim))
            ]
        if not is_vectorised:
            return [scalar(elements * work.picked_values)]
        offsets = chain("shift cast add muls", indices.dtype, elements)
        return [*offsets, move_step(table.dtype, elements, "gather"), scalar(n)]

    itemwise(build, rows, [picked, *whole(indices)], whole(out), steps)


@kernel("ScatterElements", "ScatterElementsV2", timing_only=True)
def scatter_elements(
    build: Builder,
    target: Tensor,
    indices: Tensor,
    updates: Tensor | None,
    *,
    dim: int | None = None,
    reduce: str = "",
) -> None:
    """In place. Without `updates`, one value goes everywhere."""
    axis, count = _axis(target, indices, dim), indices.elements
    build.note("The indices are taken to be random.")
    work = build.product.work
    loads = [Flow(t, min(count, t.elements)) for t in (indices, updates) if t]
    if build.product.vector.register_based:
        cost = work.thread_gathers + work.line_store_gathers * _lines_per_thread(target, axis)
        stores = [Flow(target, min(count, target.elements))]
        itemwise(build, count, loads, stores, lambda n: [threads(n, cost)], _WARP_THREADS)
    elif build.name == "ScatterElements":
        on_one_aicpu(build, [flow.tensor for flow in loads], target, 3 * count)
    else:
        # A plain store does not hold up the scalar unit, but a sum waits for the old value.
        rows, length = count // indices.shape[axis], indices.shape[axis]
        values = work.scatter_row_values + length * (
            work.added_values if reduce else work.stored_values
        )
        held = [Flow(target, min(target.elements, rows * target.shape[axis]))]
        setup = [scalar(min(work.offset_table_values, ceil_div(count, build.cores())))]
        itemwise(build, rows, loads + held, held, lambda n: [scalar(n * values)], setup=setup)
