"""Flash attention whose cores pass their tiles through a workspace in GM."""

from functools import cache, partial
from math import prod
from typing import NamedTuple

from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.attention.flash import (
    WORKSPACE_SLOTS,
    Chunks,
    FlashBlock,
    FlashOperands,
    FlashStep,
    FlashTiling,
)
from npusim.kernels.attention.online_softmax import SoftmaxBuffers
from npusim.kernels.matmul.cube_core import CubeBuffers, CubeCore, Loader
from npusim.product import Product
from npusim.program import Buffer, Copy, Ring, Stream
from npusim.program.pipes import CUBE_MTE2, MTE1, MTE2


class Workspace(NamedTuple):
    """Each is [slot, elements]."""

    scores: Tensor
    weights: Tensor
    partials: Tensor


@cache
def chunks_by_sub_core(
    heads: int, queries: int, chunk_rows: int, sub_cores: int
) -> tuple[Chunks, ...]:
    """For each sub-core, the start and the shape of its chunks of a block's [heads, queries]."""
    rows = min(chunk_rows, ceil_div(heads * queries, sub_cores))
    tall, wide = max(1, rows // queries), min(rows, queries)
    chunks = [
        ((head, query), (min(tall, heads - head), min(wide, queries - query)))
        for head in range(0, heads, tall)
        for query in range(0, queries, wide)
    ]
    return tuple(tuple(chunks[sub_core::sub_cores]) for sub_core in range(sub_cores))


class WorkspaceBlock(FlashBlock):
    def __init__(
        self,
        product: Product,
        operands: FlashOperands,
        tiling: FlashTiling,
        softmax: SoftmaxBuffers,
        buffers: CubeBuffers,
        workspace: Workspace,
        queries: Buffer,
    ) -> None:
        super().__init__(product, operands, tiling, softmax, (MTE2, CUBE_MTE2))
        loaders = Copy, _key_loader(product, operands, tiling)
        self._cube, self._workspace = CubeCore(product, buffers, loaders), workspace
        self._queries, self._held = queries, Ring("queries", 1, CUBE_MTE2, MTE1)

    def open(self) -> Stream:
        return [*super().open(), *self._cube.open(), *self._held.open()]

    def _chunks_of(self, size: Shape) -> tuple[Chunks, ...]:
        return chunks_by_sub_core(size[2], size[3], self._tiling.chunk_rows, len(self._sub_cores))

    def _scores(self, step: FlashStep, sub_core: int, start: Shape, size: Shape) -> Tensor:
        return _slot(self._workspace.scores, step, start, size, step.keys)

    def _weights(self, step: FlashStep, start: Shape, size: Shape) -> Tensor:
        return _slot(self._workspace.weights, step, start, size, step.keys)

    def _partials(self, step: FlashStep, sub_core: int, start: Shape, size: Shape) -> Tensor:
        return _slot(self._workspace.partials, step, start, size, self._operands.out.shape[4])

    def _score(self, step: FlashStep) -> Stream:
        on, scores = self._operands, self._scores(step, 0, (0, 0), step.size[2:])
        keys = self._keyed(on.key, step).permute(1, 0)
        held, queries = self._held, self._queries.tile((prod(step.size), keys.shape[0]))
        if step.is_first:
            load = Copy(queries, self._rows(on.query, step))
            yield from (held.acquire, load, held.publish, held.receive)
        yield from self._multiply(queries, keys, scores, self._scored)
        if step.is_last:
            yield held.release

    def _weigh(self, step: FlashStep) -> Stream:
        whole = (0, 0), step.size[2:]
        weights, partials = self._weights(step, *whole), self._partials(step, 0, *whole)
        values = self._keyed(self._operands.value, step)
        yield from (ring.receive for ring in self._weighted)
        yield from self._multiply(weights, values, partials, self._multiplied)
        yield from (ring.release for ring in self._weighted)

    def _multiply(self, left: Tensor, right: Tensor, out: Tensor, rings: list[Ring]) -> Stream:
        yield from (ring.acquire for ring in rings)
        for at in range(0, right.shape[1], self._tiling.columns):
            span = at, min(self._tiling.columns, right.shape[1] - at)
            yield from self._cube.multiply(left, right.narrow(1, *span), out.narrow(2, *span))
        yield from (ring.publish for ring in rings)


def _key_loader(product: Product, operands: FlashOperands, tiling: FlashTiling) -> Loader:
    """Keys that only one block reads all come from HBM. Rows that lie apart take a request each."""
    key, (heads, queries) = operands.key, operands.query.shape[2:4]
    row_bytes, line_bytes = key.shape[3] * key.dtype.size_bytes, product.transfers.line_bytes
    is_apart = key.strides[2] != key.shape[3] and row_bytes < line_bytes
    rate = product.dma["gm_to_l1"].miss_rate_bytes_per_cycle
    if not rate or not is_apart or heads > tiling.heads or queries > tiling.queries:
        return Copy
    overhead_bytes = product.transfers.burst_overhead_bytes
    # No row shorter than half a line has been measured.
    share = (max(row_bytes, line_bytes // 2) + overhead_bytes) / (line_bytes + overhead_bytes)
    return partial(Copy, rate_bytes_per_cycle=rate * share)


def _slot(workspace: Tensor, step: FlashStep, start: Shape, size: Shape, columns: int) -> Tensor:
    """Some rows of a step's tile, which is dense."""
    first_row = start[0] * step.size[3] + start[1]
    offset = step.number % WORKSPACE_SLOTS * workspace.strides[0] + first_row * columns
    return workspace.view((*size, columns), (step.size[3] * columns, columns, 1), offset)
