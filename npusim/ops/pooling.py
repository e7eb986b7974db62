"""Max and average pooling and their gradients. The programs give timing alone."""

from collections.abc import Sequence
from math import prod

from npusim.base.dtypes import FLOAT32
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import chain, move_step
from npusim.kernels.layout.joins import TILING_NOTE, even_split
from npusim.kernels.partition import fit_tile, partition_tiles
from npusim.kernels.pipeline import Pipeline
from npusim.ops import checks
from npusim.ops.registry import op
from npusim.program import BufferAllocator, Program, Step, Stream

# Planes of a channels-first tensor that are transposed together, to lie across the lanes.
_TRANSPOSED_PLANES = 16


@op("Pool")
def pool(
    plan: Plan,
    kernel: str,
    image: Tensor,
    pooled: Tensor,
    taps: int,
    positions: Tensor | None = None,
    backward: bool = False,
) -> Tensor:
    """Each of a window's `taps` is a pass along a pooled row, with one pixel to a repeat.

    The axes on which the shapes differ are pooled, and those after them are channels. `positions`
    says where each maximum was. With `backward`, the image is what is written.
    """
    fits = image.ndim == pooled.ndim > 0 and 0 < pooled.elements <= image.elements
    checks.require(fits, f"{list(image.shape)} does not pool to {list(pooled.shape)}")
    plan.values = "host"
    differing = [a for a in range(image.ndim) if image.shape[a] != pooled.shape[a]]
    last = max(differing, default=max(0, image.ndim - 2))
    width, channels = pooled.shape[last], prod(pooled.shape[last + 1 :])
    lanes = plan.product.vector.width_bytes // FLOAT32.size_bytes
    together = channels if channels > 1 else _TRANSPOSED_PLANES
    row_elements = width * ceil_div(together, lanes) * lanes
    instructions = "max" if "Max" in kernel and not backward else "add"
    if positions:
        instructions += " select bitwise" if backward else " compare bitwise"
        positions = positions.view((min(positions.elements, pooled.elements),))
    small = [pooled, *([positions] if positions else [])]
    inputs, outputs = (small, [image]) if backward else ([image], small)
    copies, room_bytes = plan.tiling.buffers or 2, plan.product.vector.unified_buffer_bytes
    bytes_per_element = copies * sum(t.dtype.size_bytes for t in (image, *small))
    elements, cores = even_split(plan, image, room_bytes * 7 // 8, bytes_per_element)
    tile = fit_tile((image.elements,), elements, 256)
    partition, allocator = partition_tiles((image.elements,), tile, cores), BufferAllocator()
    rings = [
        allocator.add(f"operand {n}", Space.UB, tensor.dtype, tile[0], copies)
        for n, tensor in enumerate((*inputs, *outputs))
    ]

    def shares(tensors: Sequence[Tensor], start: int, size: int) -> list[Tensor]:
        whole = image.elements
        return [
            t.view((max(1, size * t.elements // whole),), None, start * t.elements // whole)
            for t in tensors
        ]

    def steps(size: int) -> tuple[Step, ...]:
        passes = ceil_div(size * pooled.elements * taps, image.elements * width * together)
        transposed = [move_step(image.dtype, size, "transpose")] if channels == 1 else []
        return (*transposed, *chain(instructions, FLOAT32, row_elements, passes))

    def stream(core: int) -> Stream:
        pipeline = Pipeline(kernel, rings[: len(inputs)], rings[len(inputs) :])

        def body(start: Shape, size: Shape) -> Stream:
            loads, stores = (shares(side, start[0], size[0]) for side in (inputs, outputs))
            return pipeline.tile(loads, stores, lambda *_: None, steps(size[0]))

        yield from pipeline.open()
        yield from partition.loops(core, body)

    groups, key = partition.groups(stream), (taps, backward, tile, cores)
    plan.kernels.append(
        Program(
            kernel, "vector", groups, inputs, outputs, allocator.buffers, key, tiles=partition.tiles
        )
    )
    plan.note(TILING_NOTE)
    return outputs[0]
