"""Flash attention on a cube core and its vector cores.

A step takes one block of queries over one block of keys through four stages: scores (cube), softmax
(vector), weights times values (cube), running sum (vector). The stages pass their tiles through a
workspace in GM, and each runs one step behind the one before, so that both kinds of core stay busy.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.ops.tiling.cube import CubeBuffers, CubeCore
from npusim.ops.tiling.grid import cut, span_runs
from npusim.ops.tiling.softmax_stream import SoftmaxBuffers, SoftmaxLane
from npusim.product import Product
from npusim.program import Loop, Ring, Stream
from npusim.program.pipes import CUBE_MTE2, FIX, MTE2, MTE3

WORKSPACE_SLOTS = 2
_LAG = 3


class FlashTiling(NamedTuple):
    """A block of queries is `heads` heads that share their keys, by `queries` positions."""

    heads: int
    queries: int
    keys: int
    chunk_rows: int
    # The columns of one result tile of the cube.
    columns: int


@dataclass(frozen=True)
class FlashOperands:
    """Queries, outputs and the mask are [batch, key head, head, position, ...]; keys and values
    lack the third axis. Each workspace is [core, slot, elements]."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    out: Tensor
    scores: Tensor
    weights: Tensor
    products: Tensor
    scale: float
    # Query q sees the keys up to `diagonal` + q.
    diagonal: int | None


class _Step(NamedTuple):
    start: Shape
    size: Shape
    first_key: int
    keys: int
    is_last: bool
    number: int


@cache
def chunks_by_lane(
    heads: int, queries: int, chunk_rows: int, lanes: int
) -> tuple[tuple[tuple[Shape, Shape], ...], ...]:
    """For each lane, the start and the shape of its chunks of a block's [heads, queries]."""
    rows = min(chunk_rows, ceil_div(heads * queries, lanes))
    tall, wide = max(1, rows // queries), min(rows, queries)
    chunks = [
        ((head, query), (min(tall, heads - head), min(wide, queries - query)))
        for head in range(0, heads, tall)
        for query in range(0, queries, wide)
    ]
    return tuple(tuple(chunks[lane::lanes]) for lane in range(lanes))


class FlashBlock:
    """Emits the program of one block. It holds steps in flight, so make one per stream."""

    def __init__(
        self,
        product: Product,
        operands: FlashOperands,
        tiling: FlashTiling,
        buffers: tuple[CubeBuffers, SoftmaxBuffers],
        core: int,
    ) -> None:
        self._operands, self._tiling, self._core = operands, tiling, core
        self._cube = CubeCore(product, buffers[0])
        lanes = range(product.lanes)
        in_registers = product.vector.register_based
        self._lanes = [SoftmaxLane(buffers[1], n, operands.scale, in_registers) for n in lanes]
        self._scored = [Ring("scores", WORKSPACE_SLOTS, FIX, MTE2.on(n)) for n in lanes]
        self._weighted = [Ring("weights", WORKSPACE_SLOTS, MTE3.on(n), CUBE_MTE2) for n in lanes]
        self._multiplied = [Ring("products", WORKSPACE_SLOTS, FIX, MTE2.on(n)) for n in lanes]
        self._flight: deque[_Step | None] = deque([None] * _LAG, _LAG + 1)
        self._steps = 0

    def open(self) -> Stream:
        parts = (self._cube, *self._lanes, *self._scored, *self._weighted, *self._multiplied)
        for part in parts:
            yield from part.open()  # type: ignore[attr-defined]

    def loop(self, count: int, body: Callable[[int], Stream]) -> Stream:
        """A loop whose first turns are peeled off while they still finish earlier steps."""
        peeled, settled = 0, self._steps + _LAG
        while peeled < count and self._steps < settled:
            yield from body(peeled)
            peeled += 1
        yield Loop(count - peeled, lambda turn: body(turn + peeled))

    def attend(self, start: Shape, size: Shape) -> Stream:
        """One block of queries, at [batch, key head, head, position], over all the keys it sees."""
        length, diagonal = self._operands.key.shape[2], self._operands.diagonal
        if diagonal is not None:
            length = max(1, min(length, start[3] + size[3] + diagonal))
        keys = self._tiling.keys
        inner = ceil_div(length, keys) - 1

        def step(first_key: int, count: int, is_last: bool) -> Stream:
            self._steps += 1
            return self._advance(_Step(start, size, first_key, count, is_last, self._steps))

        yield from self.loop(inner, lambda turn: step(turn * keys, keys, False))
        yield from step(inner * keys, length - inner * keys, True)

    def close(self) -> Stream:
        for _ in range(_LAG):
            yield from self._advance(None)

    def _advance(self, step: _Step | None) -> Stream:
        self._flight.appendleft(step)
        # Vector work is issued first: it is short, so it never holds up the issue of cube work.
        stages = (1, self._softmax), (3, self._update), (0, self._score), (2, self._weigh)
        for behind, stage in stages:
            if (due := self._flight[behind]) is not None:
                yield from stage(due)

    def _slot(self, workspace: Tensor, step: _Step, columns: int) -> Tensor:
        offset = (
            self._core * workspace.strides[0] + step.number % WORKSPACE_SLOTS * workspace.strides[1]
        )
        return workspace.view((*step.size[2:], columns), None, offset)

    def _rows(self, tensor: Tensor, step: _Step) -> Tensor:
        """The [heads, queries, ...] of a step in a tensor that is laid out like the queries."""
        block = tensor.select(0, step.start[0]).select(0, step.start[1])
        return block.narrow(0, step.start[2], step.size[2]).narrow(1, step.start[3], step.size[3])

    def _keyed(self, tensor: Tensor, step: _Step) -> Tensor:
        head = tensor.select(0, step.start[0]).select(0, step.start[1])
        return head.narrow(0, step.first_key, step.keys)

    def _multiply(self, left: Tensor, right: Tensor, out: Tensor, rings: list[Ring]) -> Stream:
        yield from (ring.acquire for ring in rings)
        for run in span_runs(0, right.shape[1], self._tiling.columns):
            for turn in range(run.count):
                span = run.start(turn)[0], run.shape[0]
                yield from self._cube.multiply(left, right.narrow(1, *span), out.narrow(2, *span))
        yield from (ring.publish for ring in rings)

    def _score(self, step: _Step) -> Stream:
        on = self._operands
        keys, scores = (
            self._keyed(on.key, step).permute(1, 0),
            self._slot(on.scores, step, step.keys),
        )
        return self._multiply(self._rows(on.query, step), keys, scores, self._scored)

    def _weigh(self, step: _Step) -> Stream:
        on = self._operands
        weights, values = self._slot(on.weights, step, step.keys), self._keyed(on.value, step)
        products = self._slot(on.products, step, values.shape[1])
        yield from (ring.receive for ring in self._weighted)
        yield from self._multiply(weights, values, products, self._multiplied)
        yield from (ring.release for ring in self._weighted)

    def _chunks(
        self, step: _Step, lane: int
    ) -> Iterator[tuple[int, Callable[[Tensor], Tensor], int]]:
        """Each chunk's index, a function that cuts it from a step's tile, and its first query."""
        heads, queries = step.size[2:]
        chunks = chunks_by_lane(heads, queries, self._tiling.chunk_rows, len(self._lanes))[lane]
        for index, (start, size) in enumerate(chunks):

            def part(tile: Tensor, start: Shape = start, size: Shape = size) -> Tensor:
                return cut(tile, (*start, 0), (*size, tile.shape[2]))

            yield index, part, step.start[3] + start[1]

    def _softmax(self, step: _Step) -> Stream:
        on = self._operands
        scores = [self._slot(on.scores, step, step.keys)]
        if on.mask:
            scores.append(self._rows(on.mask, step).narrow(2, step.first_key, step.keys))
        weights = self._slot(on.weights, step, step.keys)
        offset = None if on.diagonal is None else on.diagonal - step.first_key
        if offset is not None and step.start[3] + offset >= step.keys - 1:
            offset = None
        for number, lane in enumerate(self._lanes):
            yield from (self._scored[number].receive, self._weighted[number].acquire)
            for index, part, query in self._chunks(step, number):
                diagonal = None if offset is None else offset + query
                tiles = [*map(part, scores)], part(weights)
                yield from lane.softmax(index, step.number, not step.first_key, *tiles, diagonal)
            yield from (self._scored[number].release, self._weighted[number].publish)

    def _update(self, step: _Step) -> Stream:
        on = self._operands
        products, out = self._slot(on.products, step, on.out.shape[4]), self._rows(on.out, step)
        for number, lane in enumerate(self._lanes):
            yield self._multiplied[number].receive
            for index, part, _ in self._chunks(step, number):
                target = part(out) if step.is_last else None
                yield from lane.update(
                    index, step.number, not step.first_key, part(products), target
                )
            yield self._multiplied[number].release
