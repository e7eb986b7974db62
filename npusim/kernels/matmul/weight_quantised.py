"""WeightQuantBatchMatmulV2: the vector cores widen 8-bit weights as the cube asks for them."""

from collections.abc import Iterator, Sequence
from typing import Any

from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.matmul.cube_core import CubeBuffers, CubeCore, cube_buffers
from npusim.kernels.matmul.matmul_tiler import Terms, require_cube_dtype
from npusim.kernels.matmul.result_tiles import quickest_tile
from npusim.kernels.partition import partition_tiles
from npusim.kernels.pipeline import Pipeline
from npusim.kernels.spec import kernel
from npusim.product import Product
from npusim.program import Buffer, BufferAllocator, Copy, Instruction, Ring, Stream
from npusim.program.pipes import CUBE_MTE2, MTE3

_SLOTS = 2
# Two weights, two results and a float32 between them, with room to spare.
_BYTES_PER_ELEMENT = 12


@kernel("WeightQuantBatchMatmulV2")
def weight_quant_matmul(
    build: Builder,
    left: Tensor,
    right: Tensor,
    scale: Tensor,
    offset: Tensor | None = None,
    bias: Tensor | None = None,
) -> None:
    """`left @ ((right + offset) * scale) + bias` on matrices, with a scale for each column."""
    product, allocator, out = build.product, BufferAllocator(), build.out
    require_cube_dtype(product, left.dtype)
    terms = Terms(left, right, out, bias)
    cores = build.cores("mixed")
    rows, columns = tile = quickest_tile(build, left, right, cores)
    partition = partition_tiles(out.shape, tile, cores)
    cube = cube_buffers(
        allocator, product, left.dtype, rows * columns, 2, bias and bias.view(tile[1:])
    )
    slot_elements = cube.right_l1.size_bytes // left.dtype.size_bytes
    workspace = build.temporary((len(partition.runs), _SLOTS, slot_elements), left.dtype)
    chunk = max(columns, product.vector.unified_buffer_bytes // _BYTES_PER_ELEMENT)
    by_column = [t for t in (scale, offset) if t]
    inputs = [allocator.add("weight", Space.UB, right.dtype, chunk, 2)]
    inputs += [allocator.add("term", Space.UB, t.dtype, columns, 2) for t in by_column]
    widened = allocator.add("widened", Space.UB, left.dtype, chunk, 2)

    def stream(core: int) -> Stream:
        block = _WideningCore(product, cube, inputs, widened, workspace.select(0, core))

        def body(start: Shape, size: Shape) -> Stream:
            block.by_column = [t.narrow(0, start[1], size[1]) for t in by_column]
            return block.multiply(*terms.tile(start, size)[:4])

        yield from block.open()
        yield from partition.loops(core, body)

    operands, groups = [*terms.inputs, *by_column], partition.groups(stream)
    build.add("mixed", groups, operands, [out, workspace], allocator.buffers, partition.tiles)


class _WideningCore(CubeCore):
    """The vector cores write weights straight to L1 if they can, or else to a workspace."""

    def __init__(
        self,
        product: Product,
        buffers: CubeBuffers,
        inputs: Sequence[Buffer],
        widened: Buffer,
        slots: Tensor,
    ) -> None:
        super().__init__(product, buffers)
        sub_cores = range(product.sub_cores)
        self.by_column: list[Tensor] = []
        self._product, self._slots, self._direct = product, slots, "ub_to_l1" in product.dma
        self._chunk_elements = widened.size_bytes // widened.dtype.size_bytes
        self._filled = [
            Ring("widened", _SLOTS, MTE3.on(sub_core), CUBE_MTE2) for sub_core in sub_cores
        ]
        self._pipelines = [
            Pipeline("Widen", inputs, [widened], sub_core=sub_core) for sub_core in sub_cores
        ]

    def open(self) -> Iterator[Instruction]:
        yield from super().open()
        for ring, pipeline in zip(self._filled, self._pipelines, strict=True):
            yield from (*(() if self._direct else ring.open()), *pipeline.open())

    def fetch(self, tile: Tensor, weights: Tensor) -> Stream:
        (depth, columns), sub_cores = weights.shape, len(self._pipelines)
        slot = self._slots.select(0, self._filled[0].next()).view(weights.shape)
        if self._direct:
            # The pipe that has just been given this tile of L1 passes it on.
            slot = tile
            yield from (ring.release for ring in self._filled)
        formula = Formula(_widen, "add " * (len(self.by_column) - 1) + "mul", half=True)
        working = formula.working_dtype(self._product, [slot.dtype])
        step = min(self._chunk_elements // columns, ceil_div(depth, sub_cores))
        yield from (ring.acquire for ring in self._filled)
        for iteration, top in enumerate(range(0, depth, step)):
            source, target = (t.narrow(0, top, min(step, depth - top)) for t in (weights, slot))
            steps = tuple(formula.steps(working, [source.dtype], [slot.dtype], source.elements))
            pipeline = self._pipelines[iteration % sub_cores]
            yield from pipeline.tile([source, *self.by_column], [target], formula.evaluate, steps)
        for ring in self._filled:
            yield from (ring.publish, ring.receive)
        if not self._direct:
            yield Copy(tile, slot)
            yield from (ring.release for ring in self._filled)


def _widen(weights: Array, scale: Array, offset: Array | float = 0.0) -> Any:
    return (weights + offset) * scale
