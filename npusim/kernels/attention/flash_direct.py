"""Flash attention on a chip whose cores pass tiles directly: L0C to UB, and UB to L1."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from npusim.base.dtypes import FLOAT32, DType
from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_up
from npusim.kernels.attention.flash import (
    WORKSPACE_SLOTS,
    Chunks,
    FlashBlock,
    FlashOperands,
    FlashStep,
    FlashTiling,
)
from npusim.kernels.attention.online_softmax import SoftmaxBuffers
from npusim.product import Product
from npusim.program import Buffer, BufferAllocator, Copy, Matmul, Ring, Stream
from npusim.program.pipes import CUBE_MTE2, FIX, MTE1, M, V


class DirectBuffers(NamedTuple):
    query: Buffer
    keyed: Buffer
    weights: Buffer
    left: Buffer
    right: Buffer
    result: Buffer


def direct_buffers(
    allocator: BufferAllocator, product: Product, dtype: DType, tiling: FlashTiling, features: int
) -> DirectBuffers:
    """`features` is the larger of the key's and the value's."""
    cube, rows = product.cube, tiling.heads * tiling.queries
    return DirectBuffers(
        allocator.add("query", Space.L1, dtype, rows * features, 2),
        allocator.add("keys and values", Space.L1, dtype, tiling.keys * features, 3),
        allocator.add("weights", Space.L1, dtype, rows * tiling.keys, WORKSPACE_SLOTS),
        allocator.add("left", Space.L0A, dtype, cube.l0a_bytes // 2 // dtype.size_bytes, 2),
        allocator.add("right", Space.L0B, dtype, cube.l0b_bytes // 2 // dtype.size_bytes, 2),
        allocator.add("result", Space.L0C, FLOAT32, rows * tiling.columns, 2),
    )


def shares_by_sub_core(heads: int, queries: int, sub_cores: int) -> tuple[Chunks, ...]:
    """Each sub-core's one chunk, if it has any: a run of the block's rows."""
    tall, wide = (
        (ceil_div(heads, sub_cores), queries) if heads > 1 else (1, ceil_div(queries, sub_cores))
    )
    starts = [(n * tall, 0) if heads > 1 else (0, n * wide) for n in range(sub_cores)]
    return tuple(
        (((h, q), (min(tall, heads - h), min(wide, queries - q))),)
        if h < heads and q < queries
        else ()
        for h, q in starts
    )


class DirectBlock(FlashBlock):
    """A block's queries stay in L1, and only the operands and the result touch GM."""

    def __init__(
        self,
        product: Product,
        operands: FlashOperands,
        tiling: FlashTiling,
        softmax: SoftmaxBuffers,
        buffers: DirectBuffers,
    ) -> None:
        super().__init__(product, operands, tiling, softmax, (V, MTE1))
        self._edge, self._softmax_buffers, self._buffers = product.cube.edge, softmax, buffers
        self._query = Ring("query", buffers.query.copies, CUBE_MTE2, MTE1)
        self._l1 = Ring("l1", buffers.keyed.copies, CUBE_MTE2, MTE1)
        self._l0 = Ring("l0", buffers.left.copies, MTE1, M)
        self._result = Ring("result", buffers.result.copies, M, FIX)
        self._query_slot = 0

    def open(self) -> Stream:
        yield from super().open()
        for ring in (self._query, self._l1, self._l0, self._result):
            yield from ring.open()

    def _chunks_of(self, size: Shape) -> tuple[Chunks, ...]:
        return shares_by_sub_core(size[2], size[3], len(self._sub_cores))

    def _in_sub_core(self, buffer: Buffer, step: FlashStep, sub_core: int, shape: Shape) -> Tensor:
        return buffer.tile(shape, step.number % WORKSPACE_SLOTS, sub_core)

    def _scores(self, step: FlashStep, sub_core: int, start: Shape, size: Shape) -> Tensor:
        return self._in_sub_core(
            self._softmax_buffers.scores[0], step, sub_core, (*size, step.keys)
        )

    def _partials(self, step: FlashStep, sub_core: int, start: Shape, size: Shape) -> Tensor:
        shape = (*size, self._operands.out.shape[4])
        return self._in_sub_core(self._softmax_buffers.partials, step, sub_core, shape)

    def _weights(self, step: FlashStep, start: Shape, size: Shape) -> Tensor:
        tile = self._buffers.weights.tile((), step.number % WORKSPACE_SLOTS)
        return tile.view((*size, step.keys), None, (start[0] * step.size[3] + start[1]) * step.keys)

    def _score(self, step: FlashStep) -> Stream:
        on, ring = self._operands, self._query
        if step.is_first:
            self._query_slot = ring.next()
        shape = prod(step.size), on.query.shape[4]
        query = self._buffers.query.tile(shape, self._query_slot)
        if step.is_first:
            load = Copy(query, self._rows(on.query, step))
            yield from (ring.acquire, load, ring.publish, ring.receive)
        keys = self._keyed(on.key, step).permute(1, 0)
        yield from self._multiply(step, query, keys, self._scores, self._scored)
        if step.is_last:
            yield ring.release

    def _weigh(self, step: FlashStep) -> Stream:
        weights = self._weights(step, (0, 0), (prod(step.size),))
        values = self._keyed(self._operands.value, step)
        yield from (ring.receive for ring in self._weighted)
        yield from self._multiply(step, weights, values, self._partials, self._multiplied)
        yield from (ring.release for ring in self._weighted)

    def _multiply(
        self,
        step: FlashStep,
        left: Tensor,
        right: Tensor,
        target: Callable[[FlashStep, int, Shape, Shape], Tensor],
        rings: list[Ring],
    ) -> Stream:
        buffers, l1, l0, done = self._buffers, self._l1, self._l0, self._result
        rows, (depth, columns) = left.shape[0], right.shape
        staged = buffers.keyed.tile(right.shape, l1.next())
        result = buffers.result.tile((rows, columns), done.next())
        room = min(
            buffer.size_bytes // buffer.dtype.size_bytes // round_up(side, self._edge)
            for buffer, side in ((buffers.left, rows), (buffers.right, columns))
        )
        l0_depth = 1 << (room.bit_length() - 1)
        yield from (l1.acquire, Copy(staged, right), l1.publish, l1.receive, done.acquire)
        for at in range(0, depth, l0_depth):
            length, slot = min(l0_depth, depth - at), l0.next()
            x, y = (
                buffers.left.tile((rows, length), slot),
                buffers.right.tile((length, columns), slot),
            )
            moves = Copy(x, left.narrow(1, at, length)), Copy(y, staged.narrow(0, at, length))
            matmul = Matmul(result, x, y, result if at else None)
            yield from (l0.acquire, *moves, l0.publish, l0.receive, matmul, l0.release)
        yield from (l1.release, done.publish, done.receive)
        for sub_core, chunks in enumerate(self._chunks_of(step.size)):
            yield rings[sub_core].acquire
            for start, size in chunks:
                own = result.narrow(0, start[0] * step.size[3] + start[1], prod(size))
                yield Copy(target(step, sub_core, start, size), own)
            yield rings[sub_core].publish
        yield done.release
