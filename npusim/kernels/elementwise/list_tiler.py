"""One elementwise kernel over lists of tensors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from npusim.base.dtypes import FLOAT32, INT32
from npusim.base.tensor import Shape, Tensor, ceil_div, round_down
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.partition import Partition, TileRun, cut, partition_of, span_runs
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import chain

_RESERVED_BYTES = 3056
# A tile of 16-bit floats is widened in this many pieces.
_PIECES = 18
_SIMT_THREADS = 1024
# A warp's instruction covers half a register. A thread works out each operand's address itself.
_WARPS_PER_REGISTER = 2
_ADDRESSING = "mul add move"


def foreach(
    build: Builder,
    formula: Formula,
    inputs: Sequence[Sequence[Tensor]],
    outputs: Sequence[Tensor],
    constants: Sequence[Tensor] = (),
) -> None:
    """Add a kernel over lists of contiguous tensors of one dtype.

    The spec's meaning is a function for each output. Each of `constants` holds one element,
    which the function gets after its tiles.
    """
    members = [
        [t.view((t.elements,)) for t in member]
        for member in zip(*inputs, outputs, strict=True)
        if member[-1].elements
    ]
    every = build.spec.meaning or [no_values] * len(outputs)
    evaluate = [
        replace(formula, function=function).evaluate
        for function, tensor in zip(every, outputs, strict=True)
        if tensor.elements
    ]
    dtype, simt = outputs[0].dtype, build.product.vector.register_based
    block = BLOCK_BYTES // dtype.size_bytes
    lengths = [member[-1].elements for member in members]
    useful = (
        ceil_div(sum(lengths), _SIMT_THREADS) if simt else sum(ceil_div(n, block) for n in lengths)
    )
    cores = min(build.cores(), useful)
    copies = build.copies
    pieces = 1 if simt or dtype.size_bytes >= 4 else _PIECES
    room_bytes = max(BLOCK_BYTES, build.product.vector.unified_buffer_bytes - _RESERVED_BYTES)
    # Widening takes the room of one more tile.
    tile_bytes = room_bytes // (copies * (len(inputs) + 1) + (pieces > 1))
    tile = build.tiling.tile_elements or round_down(tile_bytes // dtype.size_bytes, block * pieces)
    if simt and not build.tiling.tile_elements:
        tile = min(tile, 2 * _SIMT_THREADS)
    partition = _shares(lengths, block, cores, tile)
    loop = TileLoop(build, partition)
    longest = max(run.shape[0] for share in partition.runs for run in share)
    loop.rings([dtype] * len(inputs), [dtype], longest)
    kept = [loop.keep(constant.view((1,))) for constant in constants]
    working = FLOAT32 if dtype.kind == "float" else dtype

    @cache
    def steps(elements: int) -> tuple[Step, ...]:
        calls = ceil_div(elements, ceil_div(tile, pieces))
        piece = formula.steps(working, [dtype] * len(inputs), [dtype], ceil_div(elements, calls))
        if simt:
            piece += chain(_ADDRESSING, INT32, elements, len(inputs) + 1)
            calls = _WARPS_PER_REGISTER
        return tuple(step._replace(calls=step.calls * calls) for step in piece)

    def work(start: Shape, size: Shape, index: int) -> TileWork:
        *loads, store = (cut(tensor, start, size) for tensor in members[index])
        return TileWork(loads, [store], evaluate[index], steps(size[0]), kept)

    # A core takes one tile at a time. Where widening makes that long, cores drift apart and
    # keep memory busy, which for cores timed in step is closer to overlapping their tiles.
    serial = not simt and pieces == 1
    read = [*(t for member in members for t in member[:-1]), *constants]
    loop.finish(work, read, [member[-1] for member in members], serial)
    if simt:
        build.note("The vendor's kernel is SIMT; its traffic is timed as double-buffered tiles.")


def _shares(lengths: list[int], block: int, cores: int, tile: int) -> Partition:
    """The list is one run of 32-byte blocks, split evenly. A tile never spans two tensors."""
    each, extra = divmod(sum(ceil_div(n, block) for n in lengths), cores)
    shares: list[list[TileRun]] = [[] for _ in range(cores)]
    index = start = 0
    for core, share in enumerate(shares):
        wanted = (each + (core < extra)) * block
        while wanted > 0:
            length = min(wanted, lengths[index] - start)
            share += [run._replace(piece=(index,)) for run in span_runs(start, length, tile)]
            wanted -= ceil_div(length, block) * block
            index, start = (
                (index, start + length) if start + length < lengths[index] else (index + 1, 0)
            )
    return partition_of(shares)
