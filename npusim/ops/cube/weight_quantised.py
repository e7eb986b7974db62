"""WeightQuantBatchMatmulV2: the vector cores widen 8-bit weights as the cube asks for them."""

from collections.abc import Iterator, Sequence
from typing import Any

from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.ops.plan import Plan
from npusim.ops.tiling.cube import CubeBuffers, CubeCore, cube_buffers
from npusim.ops.tiling.cube_tiles import quickest_tile
from npusim.ops.tiling.formula import Formula
from npusim.ops.tiling.grid import deal_tiles
from npusim.ops.tiling.pipeline import Pipeline
from npusim.ops.tiling.products import Terms
from npusim.product import Product
from npusim.program import Buffer, Copy, Instruction, Kernel, Layout, Ring, Stream
from npusim.program.pipes import CUBE_MTE2, MTE3

_NAME = "WeightQuantBatchMatmulV2"
_SLOTS = 2
# Two weights, two results and a float32 between them, with room to spare.
_BYTES_PER_ELEMENT = 12


def weight_quant_kernel(plan: Plan, terms: Terms, scale: Tensor, offset: Tensor | None) -> None:
    """`left @ ((right + offset) * scale) + bias` on matrices, with a scale for each column."""
    product, layout, (left, right, out, bias) = plan.product, Layout(), terms[:4]
    cores = plan.cores(min(product.cube.cores, product.vector.cores))
    rows, columns = tile = quickest_tile(plan, left, right, cores)
    deal = deal_tiles(out.shape, tile, cores)
    cube = cube_buffers(
        layout, product, left.dtype, rows * columns, 2, bias and bias.view(tile[1:])
    )
    slot_elements = cube.right_l1.size_bytes // left.dtype.size_bytes
    workspace = plan.temporary((len(deal.runs), _SLOTS, slot_elements), left.dtype)
    chunk = max(columns, product.vector.unified_buffer_bytes // _BYTES_PER_ELEMENT)
    by_column = [t for t in (scale, offset) if t]
    inputs = [layout.add("weight", Space.UB, right.dtype, chunk, 2)]
    inputs += [layout.add("term", Space.UB, t.dtype, columns, 2) for t in by_column]
    widened = layout.add("widened", Space.UB, left.dtype, chunk, 2)

    def stream(core: int) -> Stream:
        block = _WideningCore(product, cube, inputs, widened, workspace.select(0, core))

        def body(start: Shape, size: Shape) -> Stream:
            block.by_column = [t.narrow(0, start[1], size[1]) for t in by_column]
            return block.multiply(*terms.tile(start, size)[:4])

        yield from block.open()
        yield from deal.loops(core, body)

    operands, key = [*terms.inputs, *by_column], (tile, cores, bool(offset))
    groups, outputs = deal.groups(stream), [out, workspace]
    plan.kernels.append(
        Kernel(_NAME, "mixed", groups, operands, outputs, layout.buffers, key, tiles=deal.tiles)
    )


class _WideningCore(CubeCore):
    """The lanes write weights straight to L1 where they can, and otherwise through workspace."""

    def __init__(
        self,
        product: Product,
        buffers: CubeBuffers,
        inputs: Sequence[Buffer],
        widened: Buffer,
        slots: Tensor,
    ) -> None:
        super().__init__(product, buffers)
        lanes = range(product.lanes)
        self.by_column: list[Tensor] = []
        self._product, self._slots, self._direct = product, slots, "ub_to_l1" in product.dma
        self._chunk_elements = widened.size_bytes // widened.dtype.size_bytes
        self._filled = [Ring("widened", _SLOTS, MTE3.on(lane), CUBE_MTE2) for lane in lanes]
        self._pipelines = [Pipeline("Widen", inputs, [widened], lane=lane) for lane in lanes]

    def open(self) -> Iterator[Instruction]:
        yield from super().open()
        for ring, pipeline in zip(self._filled, self._pipelines, strict=True):
            yield from (*(() if self._direct else ring.open()), *pipeline.open())

    def fetch(self, tile: Tensor, weights: Tensor) -> Stream:
        (depth, columns), lanes = weights.shape, len(self._pipelines)
        slot = self._slots.select(0, self._filled[0].next()).view(weights.shape)
        if self._direct:
            # The pipe that has just been given this tile of L1 passes it on.
            slot = tile
            yield from (ring.release for ring in self._filled)
        formula = Formula(_NAME, _widen, "add " * (len(self.by_column) - 1) + "mul", half=True)
        working = formula.working_dtype(self._product, [slot.dtype])
        step = min(self._chunk_elements // columns, ceil_div(depth, lanes))
        yield from (ring.acquire for ring in self._filled)
        for turn, top in enumerate(range(0, depth, step)):
            source, target = (t.narrow(0, top, min(step, depth - top)) for t in (weights, slot))
            steps = tuple(formula.steps(working, [source.dtype], [slot.dtype], source.elements))
            pipeline = self._pipelines[turn % lanes]
            yield from pipeline.tile([source, *self.by_column], [target], formula.evaluate, steps)
        for ring in self._filled:
            yield from (ring.publish, ring.receive)
        if not self._direct:
            yield Copy(tile, slot)
            yield from (ring.release for ring in self._filled)


def _widen(weights: Array, scale: Array, offset: Array | float = 0.0) -> Any:
    return (weights + offset) * scale
