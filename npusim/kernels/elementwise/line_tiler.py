"""Kernels that map lines of the last axis to lines, and reduce nothing: gates and rotations."""

from collections.abc import Sequence
from functools import cache
from math import prod

from npusim.base.tensor import Shape, Tensor, ceil_div, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.partition import cut, fit_tile, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.reduction.row_formula import pitch
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import move_step

_GOOD_BURST_BYTES = 512


def linewise(
    build: Builder,
    formula: Formula,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    whole_lines: bool = False,
) -> None:
    """Add the kernel. Operands have one dtype, and inputs broadcast to the outputs' shape.

    With `whole_lines`, no tile ends within a line.
    """
    shape, dtype, vector = outputs[0].shape, outputs[0].dtype, build.product.vector
    build.note("The vendor's tiling of this kernel is not modelled; rows fill the buffer.")
    loads, count = [tensor.expand(shape) for tensor in inputs], len(inputs) + len(outputs)
    working, item_bytes = formula.working_dtype(build.product, [dtype]), dtype.size_bytes
    copies, scratch = build.copies, 0 if vector.register_based else formula.temporaries
    cores = build.cores()
    room_bytes = vector.unified_buffer_bytes - BLOCK_BYTES * (count * copies + scratch)
    fitting = room_bytes // (count * copies * item_bytes + scratch * working.size_bytes)
    padded = (*shape[:-1], pitch(shape[-1], item_bytes))
    if not build.tiling.cores:
        least = (
            build.product.tiling.least_share_bytes // item_bytes
            if vector.register_based
            else max(1, fitting)
        )
        cores = min(cores, ceil_div(prod(padded), least))
    share = ceil_div(prod(padded), cores)
    elements = build.tiling.tile_elements or ceil_div(share, ceil_div(share, max(1, fitting)))
    elements = max(elements, padded[-1] if whole_lines else pitch(1, item_bytes))
    held = fit_tile(padded, elements, _GOOD_BURST_BYTES // item_bytes)
    partition = partition_tiles(shape, tuple(map(min, held, shape)), cores)
    loop = TileLoop(build, partition)
    loop.rings([dtype] * len(inputs), [dtype] * len(outputs), prod(held))
    if scratch:
        loop.scratch(working, prod(held), scratch)

    @cache
    def steps(size: Shape) -> tuple[Step, ...]:
        lines, length = prod(size[:-1]), pitch(size[-1], item_bytes)
        padding = []
        if vector.register_based:
            # A register never holds parts of two lines.
            length = round_up(length, vector.width_bytes // working.size_bytes)
        elif length != size[-1]:
            # The last block of each ragged line is cleared and then filled, line by line.
            padding = [move_step(dtype, 1, name, lines * count) for name in ("duplicate", "move")]
        dtypes = [dtype] * len(inputs), [dtype] * len(outputs)
        return *padding, *formula.steps(working, *dtypes, lines * length)

    def work(start: Shape, size: Shape) -> TileWork:
        tiles = [[cut(view, start, size) for view in views] for views in (loads, outputs)]
        return TileWork(tiles[0], tiles[1], formula.evaluate, steps(size))

    loop.finish(work, rejoined(inputs), rejoined(outputs))


def rejoined(views: Sequence[Tensor]) -> list[Tensor]:
    """A kernel's operands, where the two halves of a tensor meet L2 as that tensor."""

    def whole(view: Tensor) -> Tensor:
        kin = [other for other in views if other.origin == view.origin]
        first = min(kin, key=lambda other: other.address)
        span_bytes = max(other.span[1] for other in kin) - first.address
        is_half = len(kin) == 2 and span_bytes == 2 * view.size_bytes
        return first.view((2 * view.elements,)) if is_half else view

    return list(map(whole, views))
