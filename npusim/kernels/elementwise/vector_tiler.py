"""Elementwise kernels over any strides and broadcasts, on the vector cores or the AI CPU."""

from collections.abc import Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import INT32, INT64, Array, DType
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise import splits
from npusim.kernels.elementwise.formula import Formula, move_step
from npusim.kernels.partition import (
    Partition,
    cut,
    fit_tile,
    inner_first,
    merge_axes,
    partition_shares,
    partition_tiles,
)
from npusim.kernels.pipeline import Pipeline
from npusim.program import BufferAllocator, Compute, Program, Step, Stream
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.pipes import S

_AICPU_TILE_ELEMENTS = 1 << 16


def elementwise(
    plan: Plan,
    formula: Formula,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    rule: splits.Rule | None = None,
    copies: tuple[int, int] = (2, 2),
    placed: bool = False,
) -> None:
    """Add a vector kernel. Inputs broadcast to the shape that the outputs share.

    `copies` is the depth of each input's and each output's ring of buffers. With `placed`, the
    formula first gets an array of its tile's indices for each axis of the outputs.
    """
    if not outputs[0].elements:
        return
    operands, whole = [*inputs, *outputs], outputs[0].shape
    views = [t.expand(whole) for t in operands] if placed else merge_axes(whole, operands)
    loads, stores, shape = views[: len(inputs)], views[len(inputs) :], views[0].shape
    sources, targets = [t.dtype for t in inputs], [t.dtype for t in outputs]
    working = formula.working_dtype(plan.product, sources or targets)
    in_registers = plan.product.vector.register_based
    widened = sum(d is not working for d in sources) if formula.instructions else 0
    scratch = 0 if in_registers else formula.temporaries + widened
    if plan.tiling.buffers:
        copies = plan.tiling.buffers, plan.tiling.buffers
    rings = [
        *((f"input {n}", dtype, copies[0]) for n, dtype in enumerate(sources)),
        *((f"output {n}", dtype, copies[1]) for n, dtype in enumerate(targets)),
        *([("scratch", working, scratch)] if scratch else []),
    ]
    if rule is None:
        on_950 = splits.binary_950 if len(inputs) > 1 else splits.unary
        rule = on_950 if in_registers else splits.unary_a2
    split = _split(plan, rule, prod(shape), rings, working)
    across = next((o for o in map(inner_first, loads) if o != tuple(sorted(o, reverse=True))), ())
    partition, tile = _partition(shape, split, min(d.size_bytes for d in sources + targets), across)
    allocator = BufferAllocator()
    buffers = [allocator.add(name, Space.UB, dtype, prod(tile), n) for name, dtype, n in rings]

    @cache
    def steps(size: Shape) -> tuple[Step, ...]:
        spread = [] if in_registers else [s for view in loads for s in _spreading(view, size)]
        is_transposed = bool(across) and across[0] != len(size) - 1
        transposed = [move_step(working, prod(size), "transpose")] if is_transposed else []
        is_emulated = working is INT64 and formula.instructions and not in_registers
        starts = (
            [Step("move", INT32, 1, plan.product.tiling.int64_instructions)] if is_emulated else []
        )
        return (
            *spread,
            *transposed,
            *starts,
            *formula.steps(working, sources, targets, prod(size)),
        )

    # Filling rows one by one takes each value through the scalar unit, which stalls the issue.
    serial = not plan.tiling.buffers and any(
        step.instruction == "duplicate" and step.calls > 1
        for view in (() if in_registers else loads)
        for step in _spreading(view, tile)
    )

    def stream(core: int) -> Stream:
        own = buffers[: len(loads)], buffers[len(loads) : len(views)]
        pipeline = Pipeline(formula.kernel, *own, serial)

        def body(start: Shape, size: Shape) -> Stream:
            return pipeline.tile(
                [cut(view, start, size) for view in loads],
                [cut(view, start, size) for view in stores],
                partial(_with_indices, formula, start, size) if placed else formula.evaluate,
                steps(size),
            )

        yield from pipeline.open()
        yield from partition.loops(core, body)

    key = formula.instructions, working, split, serial
    groups = partition.groups(stream)
    plan.kernels.append(
        Program(
            formula.kernel, "vector", groups, inputs, outputs, buffers, key, tiles=partition.tiles
        )
    )


def _with_indices(formula: Formula, start: Shape, size: Shape, *tiles: Array) -> Any:
    indices = np.ix_(*(np.arange(at, at + n) for at, n in zip(start, size, strict=True)))
    return formula.evaluate(*indices, *tiles)


def _split(
    plan: Plan,
    rule: splits.Rule,
    elements: int,
    rings: list[tuple[str, DType, int]],
    working: DType,
) -> splits.Split:
    sizes = [dtype.size_bytes for _, dtype, _ in rings]
    job = splits.Job(
        elements,
        plan.cores(plan.product.vector.cores),
        plan.product.vector.unified_buffer_bytes,
        buffers=sum(copies for _, _, copies in rings),
        bytes_per_element=sum(dtype.size_bytes * copies for _, dtype, copies in rings),
        narrowest_bytes=min(sizes),
        widest_bytes=max(working.size_bytes, *sizes),
        share_bytes=plan.product.tiling.elementwise_share_bytes,
    )
    split, chosen = rule(job), plan.tiling
    if chosen.tile_elements:
        tiles = ceil_div(elements, chosen.tile_elements)
        return splits.Split(min(chosen.tile_elements, elements), min(job.cores, tiles))
    if chosen.cores:
        share = ceil_div(elements, chosen.cores)
        return splits.Split(min(split.tile_elements, share), chosen.cores)
    return split


def _partition(
    shape: Shape, split: splits.Split, item_bytes: int, across: Shape
) -> tuple[Partition, Shape]:
    if len(shape) > 1:
        tile = fit_tile(shape, split.tile_elements, BLOCK_BYTES * 4 // item_bytes, across)
        return partition_tiles(shape, tile, split.cores), tile
    tile = (min(split.tile_elements, shape[0]),)
    if split.share:
        return partition_shares(shape[0], split.share, tile[0]), tile
    return partition_tiles(shape, tile, split.cores), tile


def _spreading(view: Tensor, size: Shape) -> list[Step]:
    """Without registers, an input that is broadcast within a tile is first written out in full."""
    loaded = prod(n for n, stride in zip(size, view.strides, strict=True) if stride)
    if loaded in (1, prod(size)):
        return []
    if view.strides[-1] and size[-1] * view.dtype.size_bytes % BLOCK_BYTES:
        # Instructions start at whole blocks, so ragged rows are laid out by a gather.
        return [move_step(view.dtype, prod(size), "gather")]
    if view.strides[-1]:
        return [move_step(view.dtype, prod(size))]
    return [move_step(view.dtype, size[-1], "duplicate", calls=prod(size[:-1]))]


def on_aicpu(
    plan: Plan, formula: Formula, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    """Add the same kernel for the AI CPU, which works on device memory an element at a time."""
    if not outputs[0].elements:
        return
    views = merge_axes(outputs[0].shape, [*inputs, *outputs])
    shape, cores = views[0].shape, plan.product.aicpu.cores
    share = max(4096, ceil_div(prod(shape), cores))
    partition = partition_tiles(shape, fit_tile(shape, min(share, _AICPU_TILE_ELEMENTS), 1), cores)

    def body(start: Shape, size: Shape) -> Stream:
        tiles = tuple(cut(view, start, size) for view in views)
        steps = (Step(formula.kernel, outputs[0].dtype, prod(size)),)
        srcs, dsts = tiles[: len(inputs)], tiles[len(inputs) :]
        yield Compute(formula.kernel, formula.evaluate, dsts, srcs, steps, S)

    groups = partition.groups(lambda core: partition.loops(core, body))
    plan.kernels.append(
        Program(formula.kernel, "aicpu", groups, inputs, outputs, key=(), tiles=partition.tiles)
    )
    plan.note("Work falls to the AI CPU, whose costs are assumed: no timing of it is published.")
