"""The tiling of the per-channel kernels: a strip of channels stays while the rows pass by."""

from collections.abc import Sequence
from functools import cache
from math import prod

from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_down, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.partition import cut, loop_over, partition_tiles, span_runs
from npusim.kernels.pipeline import Pipeline
from npusim.program import BufferAllocator, Copy, Ring, Step, Stream
from npusim.program.pipes import MTE2, V
from npusim.program.steps import cast_steps

_CORE_SHARE_BYTES = 40960
_BUFFER_SHARE = 0.8
_STEP_BYTES = 256


def per_channel(
    build: Builder, formula: Formula, x: Tensor, parameters: Sequence[Tensor], y: Tensor
) -> None:
    """Add the kernel. All tensors are contiguous; a parameter has one element or one a channel."""
    is_single = parameters[0].elements == 1
    width = x.elements if is_single else parameters[0].elements
    shape = x.elements // width, width
    source, target = x.view(shape), y.view(shape)
    strips = [tensor.view(shape, (0, 0 if is_single else 1)) for tensor in parameters]
    working = formula.working_dtype(build.product, [x.dtype, parameters[0].dtype])
    has_scratch = x.dtype is not working and not build.product.vector.register_based
    depth = build.copies
    moving = [("input", x.dtype, depth), ("output", y.dtype, depth)]
    moving += [("scratch", working, 1)] if has_scratch else []
    share, tile, cores = _split(
        build,
        shape,
        x.dtype.size_bytes,
        moving_bytes=sum(dtype.size_bytes * copies for _, dtype, copies in moving),
        strip_bytes=0 if is_single else depth * sum(t.dtype.size_bytes for t in parameters),
    )
    allocator = BufferAllocator()
    rings = [allocator.add(name, Space.UB, dtype, prod(tile), n) for name, dtype, n in moving]
    kept = [
        allocator.add(name, Space.UB, tensor.dtype, 1 if is_single else tile[1], depth)
        for name, tensor in zip(("scale", "offset"), parameters, strict=False)
    ]
    partition = partition_tiles(shape, share, cores)

    @cache
    def steps(size: Shape) -> tuple[Step, ...]:
        channels = 1 if is_single else size[1]
        casts = [step for t in parameters for step in cast_steps(t.dtype, working, channels)]
        return (*casts, *formula.steps(working, [x.dtype], [y.dtype], prod(size)))

    def stream(core: int) -> Stream:
        pipeline = Pipeline(build.name, rings[:1], rings[1:2])
        ring = Ring("channels", depth, MTE2, V)

        def strip(start: Shape, size: Shape) -> Stream:
            slot, views = ring.next(), [cut(tensor, start, size) for tensor in strips]
            held = [buffer.tile(v.shape, slot) for buffer, v in zip(kept, views, strict=True)]

            def rows(first: Shape, count: Shape) -> Stream:
                corner, extent = (first[0], start[1]), (count[0], size[1])
                loads, stores = [cut(source, corner, extent)], [cut(target, corner, extent)]
                return pipeline.tile(loads, stores, formula.evaluate, steps(extent), reads=held)

            yield ring.acquire
            yield from map(Copy, held, views)
            yield from (ring.publish, ring.receive)
            yield from (loop_over(run, rows) for run in span_runs(start[0], size[0], tile[0]))
            yield ring.release

        def piece(start: Shape, size: Shape) -> Stream:
            for run in span_runs(start[1], size[1], tile[1]):
                yield loop_over(run, lambda at, n: strip((start[0], at[0]), (size[0], n[0])))

        yield from pipeline.open()
        yield from ring.open()
        yield from partition.loops(core, piece)

    tiles = sum(
        run.count * prod(map(ceil_div, run.shape, tile)) for own in partition.runs for run in own
    )
    build.add("vector", partition.groups(stream), [x, *parameters], [y], allocator.buffers, tiles)


def _split(
    build: Builder, shape: Shape, item_bytes: int, moving_bytes: int, strip_bytes: int
) -> tuple[Shape, Shape, int]:
    """A core's share, its tile, and the cores. The byte counts are each for one element."""
    (rows, width), unit = shape, _STEP_BYTES // item_bytes
    cores = build.cores()
    across = min(cores, ceil_div(width * item_bytes, _CORE_SHARE_BYTES))
    share = ceil_div(rows, cores // across), min(width, round_up(ceil_div(width, across), unit))
    room_bytes = int(build.product.vector.unified_buffer_bytes * _BUFFER_SHARE)
    widest = round_down(room_bytes // (moving_bytes + strip_bytes), unit)
    length = min(share[1], build.tiling.tile_elements or widest)
    elements = build.tiling.tile_elements or (room_bytes - length * strip_bytes) // moving_bytes
    return share, (max(1, min(share[0], elements // length)), length), cores
