"""Running sums, products and extremes along one axis."""

from functools import cache

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Shape, Space, Tensor, axis_of, ceil_div, round_up
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.partition import as_rows, cut, loop_over, partition_tiles, span_runs
from npusim.kernels.pipeline import Pipeline
from npusim.kernels.reduction.timed_rows import in_rows, timed_rows
from npusim.kernels.scan_sort.sorts import rows_on_aicpu
from npusim.kernels.spec import kernel
from npusim.program import BufferAllocator, Step, Stream
from npusim.program.steps import cast_steps, chain


def _along(build: Builder, x: Tensor, dim: int | None) -> list[Tensor]:
    """The input and the outputs as [outer, axis, inner]."""
    if dim is None:
        build.note("The axis is not recorded; the last is assumed.")
    axis, outputs = axis_of(-1 if dim is None else dim, max(1, x.ndim)), build.outputs[:2]
    require({t.elements for t in outputs} == {x.elements}, "the outputs are not as large as x")
    rows = as_rows(x, axis, axis + 1)
    return [rows, *(t.view(rows.shape) for t in outputs)]


@kernel("Cumsum CumsumD", "Cumprod CumprodD", timing_only=True)
def running_total(build: Builder, x: Tensor, *, dim: int | None = None) -> None:
    rows, out, *_ = _along(build, x, dim)
    (outer, axis, inner), fold = rows.shape, "add" if build.name == "Cumsum" else "mul"
    build.note(f"No timing of {build.name} on the vector cores is published.")

    def doubling(count: int, length: int) -> list[Step]:
        """Each pass folds in the element twice as far back, up to a repeat; a carry follows."""
        passes = (min(length, build.product.vector.width_bytes // 4) - 1).bit_length()
        return chain(f"cast*2 {fold}" + f" move {fold}" * passes, dt.FLOAT32, count * length)

    if not build.product.runs_on_core(build.name, x.dtype):
        rows_on_aicpu(build, in_rows(rows, outer * inner), [in_rows(out, outer * inner)], axis)
    elif inner == 1:
        timed_rows(build, [in_rows(rows, outer)], [in_rows(out, outer)], doubling)
    else:
        _down_strips(build, rows, [out], fold)


@kernel("Cummin", "Cummax", timing_only=True)
def running_extreme(build: Builder, x: Tensor, *, dim: int | None = None) -> None:
    """The second output takes the indices."""
    rows, *outputs = _along(build, x, dim)
    outer, _, inner = rows.shape
    in_registers = build.product.vector.register_based
    # A comparison and a store, and the widening of a narrow element.
    operations = 2 + (x.dtype.size_bytes < 4)

    def one_by_one(count: int, length: int) -> list[Step]:
        values = ceil_div(count * length * operations, build.product.work.operations_per_value)
        return [Step("scalar", x.dtype, values)]

    if in_registers and inner == 1:
        timed_rows(build, [in_rows(rows, outer)], [in_rows(t, outer) for t in outputs], one_by_one)
    else:
        _down_strips(build, rows, outputs, "compare*2 select*2 duplicate", not in_registers)


def _down_strips(
    build: Builder, x: Tensor, outputs: list[Tensor], instructions: str, serial: bool = False
) -> None:
    """Each core takes strips of the inner axis, and goes down them line by line.

    With `serial` a tile is one line, which is stored before the next is loaded.
    """
    (outer, axis, inner), vector, cores = x.shape, build.product.vector, build.cores()
    lanes, copies = vector.width_bytes // 4, build.copies
    element_bytes = sum(t.dtype.size_bytes for t in (x, *outputs)) * copies
    fitting = vector.unified_buffer_bytes // 2 // element_bytes
    width = min(inner, fitting, round_up(ceil_div(inner, max(1, cores // outer)), lanes))
    height = 1 if serial else min(axis, fitting // width)
    partition, allocator = partition_tiles(x.shape, (1, axis, width), cores), BufferAllocator()
    source, *targets = (
        allocator.add(f"operand {n}", Space.UB, t.dtype, height * width, copies)
        for n, t in enumerate((x, *outputs))
    )

    @cache
    def steps(lines: int, length: int) -> tuple[Step, ...]:
        casts = cast_steps(x.dtype, dt.FLOAT32, lines * length) * 2
        # The mask of the first repeat is read back lane by lane.
        scalars = [
            Step("scalar", x.dtype, build.product.work.scan_line_values + min(length, lanes))
        ] * serial
        return *casts, *chain(instructions, dt.FLOAT32, length, lines), *scalars

    def stream(core: int) -> Stream:
        pipeline = Pipeline(build.label, [source], targets, serial)

        def strip(start: Shape, size: Shape) -> Stream:
            def tile(at: Shape, lines: Shape) -> Stream:
                corner, extent = (start[0], at[0], start[2]), (1, lines[0], size[2])
                load, *stores = (cut(t, corner, extent) for t in (x, *outputs))
                return pipeline.tile([load], stores, no_values, steps(*extent[1:]))

            return (loop_over(run, tile) for run in span_runs(0, axis, height))

        yield from pipeline.open()
        yield from partition.loops(core, strip)

    tiles = partition.tiles * ceil_div(axis, height)
    build.add("vector", partition.groups(stream), [x], outputs, allocator.buffers, tiles)
