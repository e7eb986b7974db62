"""Flash attention on a cube core and its vector cores.

A step takes one block of queries over one block of keys through four stages: scores (cube), softmax
(vector), weights times values (cube), running sum (vector). Each stage runs one step behind the one
before, so that both kinds of core stay busy. A subclass says how tiles pass between the cores.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from operator import mul
from typing import NamedTuple

from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.attention.online_softmax import SoftmaxBuffers, SoftmaxSubCore
from npusim.kernels.partition import cut
from npusim.product import Product
from npusim.program import Loop, Ring, SetFlag, Stream, WaitFlag
from npusim.program.pipes import FIX, MTE2, MTE3, Pipe

WORKSPACE_SLOTS = 2
_LAG = 3
# The start and the shape of each of a sub-core's chunks of a block's [heads, queries].
Chunks = tuple[tuple[Shape, Shape], ...]


class FlashTiling(NamedTuple):
    """A block of queries is `heads` heads that share their keys, by `queries` positions."""

    heads: int
    queries: int
    keys: int
    chunk_rows: int
    # The columns of one result tile of the cube.
    columns: int
    # Whether tiles pass between the cores on chip, and not through GM.
    is_direct: bool = False


@dataclass(frozen=True)
class FlashOperands:
    """Queries, outputs and the mask are [batch, key head, head, position, ...]; keys and values
    lack the third axis."""

    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    out: Tensor
    scale: float
    # Query q sees the keys up to `diagonal` + q.
    diagonal: int | None
    # Whether a block of queries leaves the last stage before the next enters the first.
    drains: bool = False


class FlashStep(NamedTuple):
    start: Shape
    size: Shape
    first_key: int
    keys: int
    is_first: bool
    is_last: bool
    number: int


class FlashBlock(ABC):
    """Emits the program of one block. It holds steps in flight, so make one per stream.

    `readers` are the pipes that take over the cube's results, and the vector cores' weights.
    """

    def __init__(
        self,
        product: Product,
        operands: FlashOperands,
        tiling: FlashTiling,
        buffers: SoftmaxBuffers,
        readers: tuple[Pipe, Pipe],
    ) -> None:
        self._operands, self._tiling = operands, tiling
        sub_cores, (vector, cube) = range(product.sub_cores), readers
        in_registers = product.vector.register_based
        self._sub_cores = [
            SoftmaxSubCore(buffers, n, operands.scale, in_registers) for n in sub_cores
        ]
        self._scored = [Ring("scores", WORKSPACE_SLOTS, FIX, vector.on(n)) for n in sub_cores]
        self._weighted = [Ring("weights", WORKSPACE_SLOTS, MTE3.on(n), cube) for n in sub_cores]
        self._multiplied = [Ring("partials", WORKSPACE_SLOTS, FIX, vector.on(n)) for n in sub_cores]
        self._flight: deque[FlashStep | None] = deque([None] * _LAG, _LAG + 1)
        self._steps = 0
        self._is_split = False

    def open(self) -> Stream:
        for sub_core in self._sub_cores:
            yield from sub_core.open()
        for ring in (*self._scored, *self._weighted, *self._multiplied):
            yield from ring.open()

    def loop(self, count: int, body: Callable[[int], Stream]) -> Stream:
        """A loop whose first iterations are peeled off while they still finish earlier steps."""
        peeled, settled = 0, self._steps + _LAG
        while peeled < count and self._steps < settled:
            yield from body(peeled)
            peeled += 1
        yield Loop(count - peeled, lambda iteration: body(iteration + peeled))

    def attend(self, start: Shape, size: Shape) -> Stream:
        """One block of queries, at [batch, key head, head, position], over all the keys it sees."""
        length, diagonal = self._operands.key.shape[2], self._operands.diagonal
        if diagonal is not None:
            length = max(1, min(length, start[3] + size[3] + diagonal))
        yield from self._over(start, size, 0, length)
        if self._operands.drains:
            yield from self.close()

    def attend_part(self, start: Shape, size: Shape, part: int, parts: Tensor) -> Stream:
        """A core's only work: one part of a block's keys. The last core merges what all found.

        `parts` is [other part, head, query, the sums and then the statistics], in GM.
        """
        others, length = parts.shape[0], self._operands.key.shape[2]
        first, end = (length * n // (others + 1) for n in (part, part + 1))
        self._is_split = True
        yield from self._over(start, size, first, end - first)
        yield from self.close()
        step = FlashStep(start, size, 0, 0, False, True, self._steps)
        out = self._rows(self._operands.out, step)
        for sub_core in self._sub_cores:
            yield from sub_core.drain()
        for other in range(others) if part == others else (part,):
            for number, chunks in enumerate(self._chunks_of(size)):
                sub_core, flag = self._sub_cores[number], ("part", start, other, number)
                if part == others:
                    yield WaitFlag(MTE2.on(number), flag, shared=True)
                for index, chunk in enumerate(chunks):
                    found = _part(parts.select(0, other), *chunk)
                    if part == others:
                        target = _part(out, *chunk) if other == others - 1 else None
                        yield from sub_core.merge(index, step.number, found, target)
                    else:
                        yield from sub_core.hand_over(index, step.number, found)
                if part != others:
                    yield SetFlag(MTE3.on(number), flag, shared=True)

    def close(self) -> Stream:
        for _ in range(_LAG):
            yield from self._advance(None)

    def _over(self, start: Shape, size: Shape, first_key: int, length: int) -> Stream:
        keys = self._tiling.keys
        inner = ceil_div(length, keys) - 1

        def step(iteration: int) -> Stream:
            self._steps += 1
            span = first_key + iteration * keys, min(keys, length - iteration * keys)
            return self._advance(
                FlashStep(start, size, *span, iteration == 0, iteration == inner, self._steps)
            )

        yield from self.loop(inner, step)
        yield from step(inner)

    def _advance(self, step: FlashStep | None) -> Stream:
        self._flight.appendleft(step)
        # Vector work is issued first: it is short, so it never holds up the issue of cube work.
        stages = (1, self._softmax), (3, self._update), (0, self._score), (2, self._weigh)
        for behind, stage in stages:
            if (due := self._flight[behind]) is not None:
                yield from stage(due)

    def _rows(self, tensor: Tensor, step: FlashStep) -> Tensor:
        """The [heads, queries, ...] of a step in a tensor that is laid out like the queries."""
        offset = sum(map(mul, step.start, tensor.strides))
        return tensor.view((*step.size[2:], tensor.shape[4]), tensor.strides[2:], offset)

    def _keyed(self, tensor: Tensor, step: FlashStep) -> Tensor:
        offset = sum(map(mul, (*step.start[:2], step.first_key), tensor.strides))
        return tensor.view((step.keys, tensor.shape[3]), tensor.strides[2:], offset)

    def _softmax(self, step: FlashStep) -> Stream:
        on = self._operands
        masks = [self._rows(on.mask, step).narrow(2, step.first_key, step.keys)] if on.mask else []
        offset = None if on.diagonal is None else on.diagonal - step.first_key + step.start[3]
        if offset is not None and offset >= step.keys - 1:
            offset = None
        for number, chunks in enumerate(self._chunks_of(step.size)):
            yield from (self._scored[number].receive, self._weighted[number].acquire)
            for index, chunk in enumerate(chunks):
                yield from self._sub_cores[number].softmax(
                    index,
                    step.number,
                    step.is_first,
                    [self._scores(step, number, *chunk), *(_part(m, *chunk) for m in masks)],
                    self._weights(step, *chunk),
                    None if offset is None else offset + chunk[0][1],
                )
            yield from (self._scored[number].release, self._weighted[number].publish)

    def _update(self, step: FlashStep) -> Stream:
        out = self._rows(self._operands.out, step) if step.is_last and not self._is_split else None
        for number, chunks in enumerate(self._chunks_of(step.size)):
            yield self._multiplied[number].receive
            for index, chunk in enumerate(chunks):
                partials = self._partials(step, number, *chunk)
                yield from self._sub_cores[number].update(
                    index, step.number, step.is_first, partials, out and _part(out, *chunk)
                )
            yield self._multiplied[number].release

    @abstractmethod
    def _chunks_of(self, size: Shape) -> tuple[Chunks, ...]: ...

    @abstractmethod
    def _scores(self, step: FlashStep, sub_core: int, start: Shape, size: Shape) -> Tensor: ...

    @abstractmethod
    def _weights(self, step: FlashStep, start: Shape, size: Shape) -> Tensor: ...

    @abstractmethod
    def _partials(self, step: FlashStep, sub_core: int, start: Shape, size: Shape) -> Tensor: ...

    @abstractmethod
    def _score(self, step: FlashStep) -> Stream: ...

    @abstractmethod
    def _weigh(self, step: FlashStep) -> Stream: ...


def _part(tile: Tensor, start: Shape, size: Shape) -> Tensor:
    return cut(tile, (*start, 0), (*size, tile.shape[2]))
