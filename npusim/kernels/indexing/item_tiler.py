"""Timing-only kernels that go through like items: tokens, indexed rows or output points."""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil
from typing import NamedTuple

from npusim.base.dtypes import FLOAT32, INT32
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import TILING_NOTE, Builder, no_values
from npusim.kernels.partition import partition_shares
from npusim.kernels.pipeline import Pipeline
from npusim.program import Buffer, BufferAllocator, Compute, Step, Stream
from npusim.program.pipes import S

# What a SIMT thread fetches from L2, however little of it is wanted.
LINE_BYTES = 128
_GOLDEN_SHARE = 0.618034


class Flow(NamedTuple):
    """The `elements` that all the items move to or from a contiguous tensor.

    A load of more than the tensor holds goes round it again. One of fewer, in bursts of `width`,
    takes rows spread evenly over it, which stand for those that the indices choose.
    """

    tensor: Tensor
    elements: int
    width: int = 0

    def part(self, start: int, size: int, total: int) -> Tensor:
        """What falls to `size` of `total` equal shares."""
        tensor, width = self.tensor, self.width
        if width and self.elements < tensor.elements and size * self.elements >= total * width:
            rows = self.elements // width
            pitch = tensor.elements // rows
            shape = size * rows // total, width
            return tensor.view(shape, (pitch, 1), start * rows // total * pitch)
        length = min(tensor.elements, max(1, size * self.elements // total))
        lap, first = divmod(start * self.elements // total, tensor.elements)
        # Each lap starts elsewhere, or the cores would all read the same lines at once.
        first = (first + int(lap * _GOLDEN_SHARE * tensor.elements)) % tensor.elements
        return tensor.view((length,), None, min(first, tensor.elements - length))


def whole(*tensors: Tensor | None) -> list[Flow]:
    return [Flow(tensor, tensor.elements) for tensor in tensors if tensor]


def scalar(values: float) -> Step:
    return Step("scalar", INT32, ceil(values))


def threads(count: float, gathers: float) -> Step:
    """SIMT threads, each priced as one lane of so many gather instructions."""
    return Step("gather", FLOAT32, ceil(count * gathers))


def itemwise(
    build: Builder,
    count: int,
    loads: Sequence[Flow],
    stores: Sequence[Flow],
    steps: Callable[[float], Sequence[Step]],
    together: int = 1,
    setup: Sequence[Step] = (),
    prefetches: bool = True,
) -> None:
    """Add the kernel. `steps` gives the work on so many items, or on a part of a large one.

    Cores share the items in lots of `together`, and each first does `setup`. Unless it
    `prefetches`, a tile's loads wait for the work on the tile before.
    """
    copies, flows = build.copies, [*loads, *stores]
    room_bytes = build.product.vector.unified_buffer_bytes * 3 // 4 // copies
    moved_bytes = sum(flow.elements * flow.tensor.dtype.size_bytes for flow in flows)
    parts = ceil_div(moved_bytes, count * room_bytes)
    total = count * parts
    share = min(count, ceil_div(count, together * build.cores()) * together) * parts
    tile = ceil_div(share, ceil_div(share, max(1, room_bytes * total // moved_bytes)))
    partition, allocator = partition_shares(total, share, tile), BufferAllocator()

    def ring(number: int, flow: Flow) -> Buffer:
        elements = max(1, tile * flow.elements // total)
        depth = copies if prefetches or number >= len(loads) else 1
        return allocator.add(f"operand {number}", Space.UB, flow.tensor.dtype, elements, depth)

    rings = [ring(number, flow) for number, flow in enumerate(flows)]
    work = cache(lambda size: tuple(s for s in steps(size / parts) if s.elements and s.calls))

    def stream(core: int) -> Stream:
        pipeline = Pipeline(build.label, rings[: len(loads)], rings[len(loads) :])

        def body(start: Shape, size: Shape) -> Stream:
            views = [flow.part(start[0], size[0], total) for flow in flows]
            return pipeline.tile(views[: len(loads)], views[len(loads) :], no_values, work(size[0]))

        yield from pipeline.open()
        if setup:
            yield from pipeline.tile([], [], no_values, tuple(setup))
        yield from partition.loops(core, body)

    inputs, outputs = ([flow.tensor for flow in side] for side in (loads, stores))
    build.add(
        "vector", partition.groups(stream), inputs, outputs, allocator.buffers, partition.tiles
    )
    build.note(TILING_NOTE)


def on_one_aicpu(build: Builder, inputs: Sequence[Tensor], out: Tensor, operations: int) -> None:
    """Add an AI CPU kernel whose updates may collide, so that one core makes them in order."""
    steps = (Step(build.name, out.dtype, operations),)
    compute = Compute(build.name, no_values, (out,), tuple(inputs), steps, S)
    build.add(
        "aicpu", partition_shares(1, 1, 1).groups(lambda _: [compute]), inputs, [out], tiles=1
    )
    build.note("The vector cores have no such update of this dtype, so it falls to the AI CPU.")
