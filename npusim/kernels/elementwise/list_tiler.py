"""One elementwise kernel over lists of tensors."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from npusim.base.dtypes import FLOAT32, INT32
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula, chain
from npusim.kernels.elementwise.splits import round_down
from npusim.kernels.partition import TileRun, cut, loop_over, span_runs
from npusim.kernels.pipeline import Pipeline
from npusim.program import BufferAllocator, Program, Step, Stream, group_blocks
from npusim.program.buffers import BLOCK_BYTES

_RESERVED_BYTES = 3056
# A tile of 16-bit floats is widened in this many pieces.
_PIECES = 18
_SIMT_THREADS = 1024
# A warp's instruction covers half a register. A thread works out each operand's address itself.
_WARPS_PER_REGISTER = 2
_ADDRESSING = "mul add move"


def foreach(
    plan: Plan,
    formula: Formula,
    inputs: Sequence[Sequence[Tensor]],
    outputs: Sequence[Tensor],
    constants: Sequence[Tensor] = (),
    functions: Sequence[Callable[..., Any]] = (),
) -> None:
    """Add a kernel over lists of contiguous tensors of one dtype.

    Each of `constants` holds one element, which the formula gets after its tiles. With
    `functions`, each output has its own in place of the formula's.
    """
    rows = [
        [t.view((t.elements,)) for t in row]
        for row in zip(*inputs, outputs, strict=True)
        if row[-1].elements
    ]
    if not rows:
        return
    every = functions or [formula.evaluate] * len(outputs)
    evaluate = [function for function, t in zip(every, outputs, strict=True) if t.elements]
    dtype, simt = outputs[0].dtype, plan.product.vector.register_based
    block = BLOCK_BYTES // dtype.size_bytes
    lengths = [row[-1].elements for row in rows]
    useful = (
        ceil_div(sum(lengths), _SIMT_THREADS) if simt else sum(ceil_div(n, block) for n in lengths)
    )
    cores = min(plan.cores(plan.product.vector.cores), useful)
    copies = plan.tiling.buffers or 2
    pieces = 1 if simt or dtype.size_bytes >= 4 else _PIECES
    room_bytes = max(BLOCK_BYTES, plan.product.vector.unified_buffer_bytes - _RESERVED_BYTES)
    # Widening takes the room of one more tile.
    tile_bytes = room_bytes // (copies * (len(inputs) + 1) + (pieces > 1))
    tile = plan.tiling.tile_elements or round_down(tile_bytes // dtype.size_bytes, block * pieces)
    if simt and not plan.tiling.tile_elements:
        tile = min(tile, 2 * _SIMT_THREADS)
    shares = _shares(lengths, block, cores, tile)

    allocator = BufferAllocator()
    longest = max(run.shape[0] for share in shares for _, run in share)
    names = [*(f"input {n}" for n in range(len(inputs))), "output"]
    rings = [allocator.add(name, Space.UB, dtype, longest, copies) for name in names]
    kept = [allocator.add("scalar", Space.UB, t.dtype, 1).tile((1,)) for t in constants]
    working = FLOAT32 if dtype.kind == "float" else dtype

    @cache
    def steps(elements: int) -> tuple[Step, ...]:
        calls = ceil_div(elements, ceil_div(tile, pieces))
        piece = formula.steps(working, [dtype] * len(inputs), [dtype], ceil_div(elements, calls))
        if simt:
            piece += chain(_ADDRESSING, INT32, elements, len(inputs) + 1)
            calls = _WARPS_PER_REGISTER
        return tuple(step._replace(calls=step.calls * calls) for step in piece)

    def stream(core: int) -> Stream:
        # A core takes one tile at a time. Where widening makes that long, cores drift apart and
        # keep memory busy, which for cores timed in step is closer to overlapping their tiles.
        serial = not simt and pieces == 1
        pipeline = Pipeline(formula.kernel, rings[:-1], rings[-1:], serial)

        def body(index: int, start: Shape, size: Shape) -> Stream:
            *loads, store = (cut(tensor, start, size) for tensor in rows[index])
            return pipeline.tile(loads, [store], evaluate[index], steps(size[0]), reads=kept)

        yield from pipeline.open()
        for slot, constant in zip(kept, constants, strict=True):
            yield from pipeline.keep(slot, constant.view((1,)))
        for index, run in shares[core]:
            yield loop_over(run, partial(body, index))

    signatures = (tuple((i, run.shape, run.count) for i, run in share) for share in shares)
    plan.kernels.append(
        Program(
            formula.kernel,
            "vector",
            group_blocks(signatures, stream),
            [*(t for row in rows for t in row[:-1]), *constants],
            [row[-1] for row in rows],
            allocator.buffers,
            key=(formula.instructions, tile, cores),
            tiles=sum(run.count for share in shares for _, run in share),
        )
    )
    if simt:
        plan.note("The vendor's kernel is SIMT; its traffic is timed as double-buffered tiles.")


def _shares(
    lengths: list[int], block: int, cores: int, tile: int
) -> list[list[tuple[int, TileRun]]]:
    """The list is one row of 32-byte blocks, split evenly. A tile never spans two tensors."""
    each, extra = divmod(sum(ceil_div(n, block) for n in lengths), cores)
    shares: list[list[tuple[int, TileRun]]] = [[] for _ in range(cores)]
    index = start = 0
    for core, share in enumerate(shares):
        wanted = (each + (core < extra)) * block
        while wanted > 0:
            length = min(wanted, lengths[index] - start)
            share += [(index, run) for run in span_runs(start, length, tile)]
            wanted -= ceil_div(length, block) * block
            index, start = (
                (index, start + length) if start + length < lengths[index] else (index + 1, 0)
            )
    return shares
