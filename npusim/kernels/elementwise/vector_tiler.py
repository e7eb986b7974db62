"""Elementwise kernels over any strides and broadcasts, on the vector cores or the AI CPU."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT16, INT32, INT64, Array, DType
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, broadcast_shape, ceil_div
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise import splits
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.partition import (
    Partition,
    cut,
    fit_tile,
    inner_first,
    merge_axes,
    partition_shares,
    partition_tiles,
)
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.program import Compute, Step, Stream
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.pipes import S
from npusim.program.steps import move_step

_AICPU_TILE_ELEMENTS = 1 << 16
_TABLE_FROM_ELEMENTS = 1 << 20


def elementwise(
    build: Builder,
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
    operands, whole = [*inputs, *outputs], _shared_shape(inputs, outputs)
    views = [t.expand(whole) for t in operands] if placed else merge_axes(whole, operands)
    loads, stores, shape = views[: len(inputs)], views[len(inputs) :], views[0].shape
    sources, targets = [t.dtype for t in inputs], [t.dtype for t in outputs]
    working = formula.working_dtype(build.product, sources or targets)
    in_registers = build.product.vector.register_based
    widened = sum(d is not working for d in sources) if formula.instructions else 0
    scratch = 0 if in_registers else formula.temporaries + widened
    if build.tiling.buffers:
        copies = build.tiling.buffers, build.tiling.buffers
    rings = [(dtype, copies[0]) for dtype in sources] + [(dtype, copies[1]) for dtype in targets]
    rings += [(working, scratch)] if scratch else []
    if rule is None:
        on_950 = splits.binary_950 if len(inputs) > 1 else splits.unary
        rule = on_950 if in_registers else splits.unary_a2
    split = _split(build, rule, prod(shape), rings, working)
    across = next((o for o in map(inner_first, loads) if o != tuple(sorted(o, reverse=True))), ())
    partition, tile = _partition(shape, split, min(d.size_bytes for d in sources + targets), across)
    loop = TileLoop(build, partition)
    loop.rings(sources, [], prod(tile), copies[0])
    loop.rings([], targets, prod(tile), copies[1])
    if scratch:
        loop.scratch(working, prod(tile), scratch)

    @cache
    def steps(size: Shape) -> tuple[Step, ...]:
        spread = [] if in_registers else [s for view in loads for s in _spreading(view, size)]
        is_transposed = bool(across) and across[0] != len(size) - 1
        transposed = [move_step(working, prod(size), "transpose")] if is_transposed else []
        is_emulated = working is INT64 and formula.instructions and not in_registers
        halving = Step("move", INT32, 1, build.product.tiling.int64_instructions)
        own = formula.steps(working, sources, targets, prod(size))
        return *spread, *transposed, *([halving] if is_emulated else []), *own

    # Filling rows one by one takes each value through the scalar unit, which stalls the issue.
    serial = not build.tiling.buffers and any(
        step.instruction == "duplicate" and step.calls > 1
        for view in (() if in_registers else loads)
        for step in _spreading(view, tile)
    )

    evaluate: Callable[..., Any] = formula.evaluate
    if sources == [FLOAT16] and len(targets) == 1 and prod(shape) >= _TABLE_FROM_ELEMENTS:
        evaluate = formula.by_table(*sources, *targets)

    def work(start: Shape, size: Shape) -> TileWork:
        return TileWork(
            [cut(view, start, size) for view in loads],
            [cut(view, start, size) for view in stores],
            partial(_with_indices, formula, start, size) if placed else evaluate,
            steps(size),
        )

    loop.finish(work, inputs, outputs, serial)


def _shared_shape(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Shape:
    shape = broadcast_shape(*inputs, *outputs)
    require(prod(shape) == outputs[0].elements, "the inputs do not broadcast to the output")
    return shape


def _with_indices(formula: Formula, start: Shape, size: Shape, *tiles: Array) -> Any:
    indices = np.ix_(*(np.arange(at, at + n) for at, n in zip(start, size, strict=True)))
    return formula.evaluate(*indices, *tiles)


def _split(
    build: Builder,
    rule: splits.Rule,
    elements: int,
    rings: list[tuple[DType, int]],
    working: DType,
) -> splits.Split:
    sizes = [dtype.size_bytes for dtype, _ in rings]
    job = splits.Job(
        elements,
        build.cores(),
        build.product.vector.unified_buffer_bytes,
        buffers=sum(copies for _, copies in rings),
        bytes_per_element=sum(dtype.size_bytes * copies for dtype, copies in rings),
        narrowest_bytes=min(sizes),
        widest_bytes=max(working.size_bytes, *sizes),
        share_bytes=build.product.tiling.elementwise_share_bytes,
    )
    split, chosen = rule(job), build.tiling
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
    build: Builder,
    formula: Formula,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    operations: int = 1,
) -> None:
    """Add the same kernel for the AI CPU, which works on device memory an element at a time."""
    views = merge_axes(_shared_shape(inputs, outputs), [*inputs, *outputs])
    shape, cores = views[0].shape, build.product.aicpu.cores
    share = max(4096, ceil_div(prod(shape), cores))
    partition = partition_tiles(shape, fit_tile(shape, min(share, _AICPU_TILE_ELEMENTS), 1), cores)

    def body(start: Shape, size: Shape) -> Stream:
        tiles = tuple(cut(view, start, size) for view in views)
        steps = (Step(build.name, outputs[0].dtype, prod(size), operations),)
        srcs, dsts = tiles[: len(inputs)], tiles[len(inputs) :]
        yield Compute(build.name, formula.evaluate, dsts, srcs, steps, S)

    groups = partition.groups(lambda core: partition.loops(core, body))
    build.add("aicpu", groups, inputs, outputs, tiles=partition.tiles)
    build.note("Work falls to the AI CPU, whose costs are assumed: no timing of it is published.")
