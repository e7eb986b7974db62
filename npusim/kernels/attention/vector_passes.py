"""The vector stages of a fused kernel that gives timing alone."""

from collections.abc import Sequence
from functools import partial

from npusim.base.dtypes import FLOAT32, DType
from npusim.base.tensor import Space, Tensor, ceil_div, round_down
from npusim.kernels.builder import no_values
from npusim.kernels.pipeline import Pipeline
from npusim.product import Product
from npusim.program import BufferAllocator, Loop, Stream
from npusim.program.steps import chain

# The most tensors that a pass loads, and that it stores.
_SIDES = 2


class VectorPasses:
    """Streams flat tensors through the vector cores of a block. Make one `start()` per stream."""

    def __init__(self, allocator: BufferAllocator, product: Product, dtype: DType) -> None:
        self._sub_cores = product.sub_cores
        # Two copies of each buffer, with float32 coming in and `dtype` going out.
        element_bytes = 2 * _SIDES * (FLOAT32.size_bytes + dtype.size_bytes)
        self._tile = round_down(product.vector.unified_buffer_bytes // element_bytes, 64)
        self._inputs, self._outputs = (
            [allocator.add(name, Space.UB, element, self._tile, 2) for _ in range(_SIDES)]
            for name, element in (("in", FLOAT32), ("out", dtype))
        )

    def start(self) -> list[Pipeline]:
        return [
            Pipeline("pass", self._inputs, self._outputs, sub_core=n)
            for n in range(self._sub_cores)
        ]

    def run(
        self,
        pipelines: Sequence[Pipeline],
        loads: Sequence[Tensor],
        stores: Sequence[Tensor],
        instructions: str,
    ) -> Stream:
        """The tensors are flat and of one length."""
        length = (*loads, *stores)[0].elements
        stride = self._tile * self._sub_cores

        def iteration(size: int, index: int) -> Stream:
            share = ceil_div(size, self._sub_cores)
            for pipeline, at in zip(pipelines, range(0, size, share), strict=False):
                span = index * stride + at, min(share, size - at)
                ins, outs = ([t.narrow(0, *span) for t in side] for side in (loads, stores))
                steps = tuple(chain(instructions, FLOAT32, span[1]))
                yield from pipeline.tile(ins, outs, no_values, steps)

        whole, tail = divmod(length, stride)
        yield Loop(whole, partial(iteration, stride))
        if tail:
            yield from iteration(tail, whole)
