"""Flash attention whose cores pass their tiles through a workspace in GM."""

from functools import cache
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
from npusim.kernels.matmul.cube_core import CubeBuffers, CubeCore
from npusim.product import Product
from npusim.program import Ring, Stream
from npusim.program.pipes import CUBE_MTE2, MTE2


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
    ) -> None:
        super().__init__(product, operands, tiling, softmax, (MTE2, CUBE_MTE2))
        self._cube, self._workspace = CubeCore(product, buffers), workspace

    def open(self) -> Stream:
        return [*super().open(), *self._cube.open()]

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
        return self._multiply(self._rows(on.query, step), keys, scores, self._scored)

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


def _slot(workspace: Tensor, step: FlashStep, start: Shape, size: Shape, columns: int) -> Tensor:
    """Some rows of a step's tile, which is dense."""
    first_row = start[0] * step.size[3] + start[1]
    offset = step.number % WORKSPACE_SLOTS * workspace.strides[0] + first_row * columns
    return workspace.view((*size, columns), (step.size[3] * columns, columns, 1), offset)
