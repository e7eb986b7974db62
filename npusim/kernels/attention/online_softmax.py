"""The vector half of flash attention: an online softmax, and the running sum of partial outputs."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from npusim.base.dtypes import BOOL, FLOAT32, Array, DType
from npusim.base.tensor import Space, Tensor, ceil_div
from npusim.kernels.pipeline import Pipeline
from npusim.program import Buffer, BufferAllocator, Copy, SetFlag, Step, Stream, WaitFlag
from npusim.program.pipes import MTE2, MTE3, V
from npusim.program.steps import cast_steps, chain

# A step's statistics are made this many steps before they are last read.
STATISTIC_SLOTS = 4
# For each row: the largest score so far, the sum of the weights, and the last rescaling.
STATISTICS = 3


class SoftmaxBuffers(NamedTuple):
    scores: list[Buffer]
    weights: Buffer
    partials: Buffer
    output: Buffer
    sums: Buffer
    statistics: Buffer
    # The statistics of another core, which took other keys.
    merged: Buffer


def softmax_buffers(
    allocator: BufferAllocator,
    dtype: DType,
    mask: DType | None,
    chunk_rows: int,
    chunks: int,
    keys: int,
    width: int,
    copies: int,
) -> SoftmaxBuffers:
    def ring(name: str, element: DType, columns: int, depth: int = copies) -> Buffer:
        return allocator.add(name, Space.UB, element, chunk_rows * columns, depth)

    return SoftmaxBuffers(
        [ring("scores", FLOAT32, keys), *([ring("mask", mask, keys)] if mask else [])],
        ring("weights", dtype, keys),
        ring("partials", FLOAT32, width),
        ring("output", dtype, width),
        ring("sums", FLOAT32, width, chunks),
        ring("statistics", FLOAT32, STATISTICS, chunks * STATISTIC_SLOTS),
        ring("merged", FLOAT32, STATISTICS),
    )


def chunk_bytes_per_row(
    dtype: DType, mask: DType | None, keys: int, width: int, copies: int
) -> int:
    """What one more row in a chunk adds to the rings of `softmax_buffers`."""
    mask_bytes = mask.size_bytes if mask else 0
    return copies * ((4 + dtype.size_bytes) * (keys + width) + mask_bytes * keys)


class SoftmaxSubCore:
    """One vector core. A chunk is a few rows, as [heads, queries]; `index` is its own here."""

    def __init__(
        self, buffers: SoftmaxBuffers, sub_core: int, scale: float, in_registers: bool
    ) -> None:
        self._buffers, self._sub_core, self._scale = buffers, sub_core, scale
        self._in_registers = in_registers
        self._softmax = Pipeline("softmax", buffers.scores, [buffers.weights], sub_core=sub_core)
        self._update = Pipeline(
            "update", [buffers.partials, buffers.merged], [buffers.output], sub_core=sub_core
        )

    def open(self) -> Stream:
        return [*self._softmax.open(), *self._update.open()]

    def softmax(
        self,
        index: int,
        slot: int,
        is_first: bool,
        scores: list[Tensor],
        weights: Tensor,
        diagonal: int | None,
    ) -> Stream:
        """`scores` may be followed by a mask. Query q sees keys up to `diagonal` + q."""
        rows, keys = weights.shape[:2], weights.shape[2]
        before = [] if is_first else [self._statistics(index, slot - 1, rows)]
        masks = tuple(t.dtype for t in scores[1:])
        steps = _softmax_steps(
            rows[0] * rows[1], keys, weights.dtype, masks, diagonal is not None, self._in_registers
        )
        function = partial(_online_softmax, self._scale, diagonal, len(masks))
        after = [self._statistics(index, slot, rows)]
        if scores[0].space is Space.UB:
            return self._softmax.tile([], [weights], function, steps, [*scores, *before], after)
        return self._softmax.tile(scores, [weights], function, steps, before, after)

    def update(
        self, index: int, slot: int, is_first: bool, partials: Tensor, out: Tensor | None
    ) -> Stream:
        """Add a step's partial outputs to the sums; with `out`, finish the rows."""
        sums = self._buffers.sums.tile(partials.shape, index, self._sub_core)
        reads = [self._statistics(index, slot, partials.shape[:2]), *([] if is_first else [sums])]
        steps = _update_steps(partials.elements, out.dtype if out else None)
        loads, reads = (
            ([], [partials, *reads]) if partials.space is Space.UB else ([partials], reads)
        )
        if out:
            return self._update.tile(loads, [out], _finished, steps, reads)
        return self._update.tile(loads, [], _summed, steps, reads, [sums])

    def drain(self) -> Stream:
        """Hold loads and stores until the vector work so far is done."""
        for pipe in (MTE2.on(self._sub_core), MTE3.on(self._sub_core)):
            flag = "drained", pipe
            yield from (SetFlag(V.on(self._sub_core), flag), WaitFlag(pipe, flag))

    def hand_over(self, index: int, slot: int, found: Tensor) -> Stream:
        """Store the sums and the statistics of unfinished rows, side by side in `found`."""
        return map(Copy, *self._unfinished(index, slot, found))

    def merge(self, index: int, slot: int, found: Tensor, out: Tensor | None) -> Stream:
        """Add what another core handed over; with `out`, finish the rows."""
        stored, kept = self._unfinished(index, slot, found)
        elements = kept[0].elements
        steps = (
            *chain("max sub*2 exp*2 mul*2 add", FLOAT32, kept[1].elements),
            *chain("mul", FLOAT32, elements),
            *_update_steps(elements, out.dtype if out else None),
        )
        if out:
            return self._update.tile(stored, [out], _merged_and_finished, steps, kept)
        return self._update.tile(stored, [], _merged, steps, kept, kept)

    def _unfinished(
        self, index: int, slot: int, found: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        """A chunk's sums and statistics: in `found`, and in this core."""
        rows, width = found.shape[:2], found.shape[2] - STATISTICS
        statistics = found.view((STATISTICS, *rows, 1), (1, *found.strides), width)
        sums = self._buffers.sums.tile((*rows, width), index, self._sub_core)
        return [found.narrow(2, 0, width), statistics], [sums, self._statistics(index, slot, rows)]

    def _statistics(self, index: int, slot: int, rows: tuple[int, ...]) -> Tensor:
        copy = index * STATISTIC_SLOTS + slot % STATISTIC_SLOTS
        return self._buffers.statistics.tile((STATISTICS, *rows, 1), copy, self._sub_core)


def _online_softmax(
    scale: float, diagonal: int | None, masks: int, scores: Array, *rest: Array
) -> tuple[Array, Array]:
    scores = scores * scale
    for mask in rest[:masks]:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if diagonal is not None:
        scores = np.where(np.tri(scores.shape[1], scores.shape[2], diagonal, bool), scores, -np.inf)
    old_peak, old_total = rest[masks][:2] if len(rest) > masks else (-np.inf, 0.0)
    peak = np.maximum(old_peak, scores.max(axis=-1, keepdims=True))
    # A row that has seen only masked keys has no peak yet, and all its weights are zero.
    base = np.where(np.isneginf(peak), 0, peak)
    weights, rescale = np.exp(scores - base), np.exp(old_peak - base)
    total = old_total * rescale + weights.sum(axis=-1, keepdims=True)
    return weights, np.stack([peak, total, rescale])


def _summed(partials: Array, statistics: Array, sums: Array | None = None) -> Array:
    return partials if sums is None else sums * statistics[2] + partials


def _finished(partials: Array, statistics: Array, sums: Array | None = None) -> Array:
    total = statistics[1]
    return _summed(partials, statistics, sums) / np.where(total == 0, 1, total)


def _merged(theirs: Array, other: Array, ours: Array, own: Array) -> tuple[Array, Array]:
    peak = np.maximum(other[0], own[0])
    base = np.where(np.isneginf(peak), 0, peak)
    a, b = np.exp(other[0] - base), np.exp(own[0] - base)
    return theirs * a + ours * b, np.stack([peak, other[1] * a + own[1] * b, b])


def _merged_and_finished(*found: Array) -> Array:
    return _finished(*_merged(*found))


@cache
def _softmax_steps(
    rows: int, keys: int, dtype: DType, masks: tuple[DType, ...], causal: bool, in_registers: bool
) -> tuple[Step, ...]:
    elements = rows * keys
    # Without registers, the triangle comes as bytes, which are widened, scaled and added.
    triangle = "select" if in_registers else "move cast*2 muls add"
    masking = [
        *(s for m in masks if m is not BOOL for s in cast_steps(m, FLOAT32, elements)),
        *(Step("select" if m is BOOL else "add", FLOAT32, elements) for m in masks),
        *(chain(triangle, FLOAT32, elements) if causal else ()),
    ]
    # A row is folded to one register with max and add, and only that is reduced.
    folds = 1 if in_registers else ceil_div(keys, 256)
    return (
        *masking,
        *chain("muls sub exp", FLOAT32, elements),
        *chain("max add", FLOAT32, ceil_div(elements, folds), folds),
        *chain("reduce*2", FLOAT32, rows * min(keys, 64)),
        *chain("max sub exp mul add duplicate", FLOAT32, rows * 8),
        *cast_steps(FLOAT32, dtype, elements),
    )


@cache
def _update_steps(elements: int, out: DType | None) -> tuple[Step, ...]:
    finish = [*chain("div", FLOAT32, elements), *cast_steps(FLOAT32, out, elements)] if out else []
    return (*chain("mul add", FLOAT32, elements), *finish)
