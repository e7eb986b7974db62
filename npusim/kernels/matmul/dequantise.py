"""The vector cores' part of a quantised matmul: scaling the sums that their cube gives."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, Array, DType
from npusim.base.tensor import Space, Tensor, ceil_div
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.cube_core import unpacked
from npusim.kernels.partition import cut
from npusim.kernels.pipeline import Pipeline
from npusim.program import Buffer, BufferAllocator, Instruction, Ring, Stream
from npusim.program.pipes import FIX, MTE2
from npusim.program.steps import cast_steps, chain

SLOTS = 2
# Two sums, two results and two of each factor, all of four bytes, with room to spare.
_BYTES_PER_ELEMENT = 48


class Epilogue:
    """The vector cores' buffers, and the workspace through which they get the cube's tiles."""

    def __init__(
        self,
        build: Builder,
        allocator: BufferAllocator,
        cores: int,
        tile: tuple[int, int],
        sums: DType,
        terms: Sequence[Tensor],
        out: DType,
    ) -> None:
        product = build.product
        self.sub_cores = product.sub_cores
        self.is_row_by_row = not product.vector.register_based
        self.workspace = build.temporary((cores, SLOTS, tile[0] * tile[1]), sums)
        fitting = max(1, product.vector.unified_buffer_bytes // _BYTES_PER_ELEMENT // tile[1])
        self.chunk_rows = min(fitting, ceil_div(tile[0], self.sub_cores))

        def ring(name: str, dtype: DType, elements: int) -> Buffer:
            return allocator.add(name, Space.UB, dtype, elements, 2)

        elements, longest = self.chunk_rows * tile[1], max(self.chunk_rows, tile[1])
        self.inputs = [ring("sums", sums, elements)]
        self.inputs += [ring("term", term.dtype, longest) for term in terms]
        self.outputs = [ring("result", out, elements)]


class Dequantiser:
    """One block's sub-cores. It counts slots, so make one per stream."""

    def __init__(self, epilogue: Epilogue, core: int) -> None:
        sub_cores = range(epilogue.sub_cores)
        self._slots, self._chunk_rows = epilogue.workspace.select(0, core), epilogue.chunk_rows
        self._is_row_by_row = epilogue.is_row_by_row
        self._rings = [Ring("sums", SLOTS, FIX, MTE2.on(sub_core)) for sub_core in sub_cores]
        self._pipelines = [
            Pipeline("Dequantise", epilogue.inputs, epilogue.outputs, sub_core=sub_core)
            for sub_core in sub_cores
        ]

    def open(self) -> Iterator[Instruction]:
        for ring, pipeline in zip(self._rings, self._pipelines, strict=True):
            yield from (*ring.open(), *pipeline.open())

    def next_sums(self, out: Tensor) -> Tensor:
        return self._slots.select(0, self._rings[0].next()).view(out.shape)

    def finish(
        self,
        multiply: Stream,
        sums: Tensor,
        factors: Sequence[Tensor],
        addend: Tensor | None,
        out: Tensor,
    ) -> Stream:
        """Run `multiply`, which fills `sums`; then `out = sums * factors + addend`."""
        yield from (ring.acquire for ring in self._rings)
        yield from multiply
        yield from (ring.publish for ring in self._rings)
        yield from (ring.receive for ring in self._rings)
        terms = [t.expand(out.shape) for t in (*factors, addend) if t]
        function = partial(_dequantised, len(factors))
        instructions = " mul" * len(factors) + " add" * bool(addend)
        rows, columns = out.shape
        step = min(self._chunk_rows, ceil_div(rows, len(self._rings)))
        for iteration, top in enumerate(range(0, rows, step)):
            start, size = (top, 0), (min(step, rows - top), columns)
            elements = size[0] * columns
            # Without registers, each instruction that broadcasts covers one row.
            calls = size[0] if self._is_row_by_row else 1
            steps = (
                *chain("cast", FLOAT32, elements),
                *chain(instructions, FLOAT32, elements // calls, calls),
                *cast_steps(FLOAT32, out.dtype, elements),
            )
            loads = [cut(view, start, size) for view in (sums, *terms)]
            pipeline = self._pipelines[iteration % len(self._pipelines)]
            yield from pipeline.tile(loads, [cut(out, start, size)], function, steps)
        yield from (ring.release for ring in self._rings)


def _dequantised(factors: int, sums: Array, *terms: Array) -> Any:
    values = sums.astype(np.float32)
    for index, term in enumerate(terms):
        values = (np.multiply if index < factors else np.add)(values, unpacked(term))
    return values
