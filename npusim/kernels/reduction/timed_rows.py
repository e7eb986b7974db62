"""A loop over rows for kernels that give timing alone, and whose operands differ in width."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.partition import cut, partition_of, span_runs
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.program import Step


def timed_rows(
    build: Builder,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    steps: Callable[[int, int], Iterable[Step]],
    weights: Sequence[Tensor] = (),
    splits_rows: bool = False,
) -> None:
    """Add the kernel. Operands are contiguous [rows, any width], and each core keeps `weights`.

    `steps` gets a tile's rows and their length in the first operand. A row too long for the buffer
    goes in pieces, which stay on one core unless `splits_rows`.
    """
    operands = [*inputs, *outputs]
    count, length = operands[0].shape
    require(all(t.shape[0] == count for t in operands), "the operands differ in their rows")
    # The other half of the buffer is scratch.
    room_bytes = build.product.vector.unified_buffer_bytes // 2
    kept = [t for t in weights if t.size_bytes * len(weights) <= room_bytes // 2]
    row_bytes, cores = sum(t.size_bytes for t in operands) // count * build.copies, build.cores()
    pieces = ceil_div(row_bytes, room_bytes)
    if splits_rows and pieces > 1:
        pieces = max(pieces, cores // count)
    pieces = min(pieces, length)
    units = count * pieces
    share = ceil_div(units, cores) if splits_rows else ceil_div(count, cores) * pieces
    height = max(1, min(share, room_bytes // row_bytes))
    partition = partition_of(
        span_runs(at, min(share, units - at), height) for at in range(0, units, share)
    )
    loop, widths = TileLoop(build, partition), [ceil_div(t.shape[1], pieces) for t in operands]
    for n, (tensor, width) in enumerate(zip(operands, widths, strict=True)):
        is_input = n < len(inputs)
        loop.rings([tensor.dtype] * is_input, [tensor.dtype] * (not is_input), height * width)
    reads, cost = list(map(loop.keep, kept)), cache(lambda rows: tuple(steps(rows, widths[0])))

    def work(start: Shape, size: Shape) -> TileWork:
        row, piece = divmod(start[0], pieces)
        # The last piece ends with its row, so all are of one size.
        views = [
            cut(t, (row, min(piece * width, t.shape[1] - width)), (size[0], width))
            for t, width in zip(operands, widths, strict=True)
        ]
        return TileWork(views[: len(inputs)], views[len(inputs) :], no_values, cost(size[0]), reads)

    loop.finish(work, [*inputs, *kept], outputs)


def in_rows(tensor: Tensor, count: int) -> Tensor:
    require(tensor.elements % count == 0, f"{list(tensor.shape)} is not made of {count} rows")
    return tensor.view((count, tensor.elements // count))
