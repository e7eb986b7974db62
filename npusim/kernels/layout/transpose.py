"""The Transpose kernel. Its tiling is not published; this one follows the timings that are."""

from functools import cache
from math import prod

from npusim.base.dtypes import UINT16
from npusim.base.tensor import Shape, Space, Tensor, bursts, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import move_step
from npusim.kernels.partition import cut, fit_tile, inner_first, merge_axes, partition_tiles
from npusim.kernels.pipeline import Pipeline
from npusim.program import BufferAllocator, Program, Step, Stream
from npusim.program.buffers import BLOCK_BYTES

# The transposing instruction transposes a square of 16-bit words with this side.
_SIDE = 16


def transpose(plan: Plan, source: Tensor, target: Tensor) -> None:
    """Add a kernel that copies a permuted view into a dense tensor of its shape."""
    if not target.elements:
        return
    load, store = merge_axes(target.shape, [source, target])
    shape, dtype, vector = store.shape, store.dtype, plan.product.vector
    across = inner_first(load)
    transposes = bool(across) and across[0] != len(shape) - 1
    block = BLOCK_BYTES // dtype.size_bytes
    ragged_sides = sum(shape[axis] % block != 0 for axis in {*across[:1], len(shape) - 1})
    in_strips = vector.register_based and transposes and dtype.size_bytes == 2
    serial = not vector.register_based or (transposes and not in_strips)
    copies = plan.tiling.buffers or (1 if serial else 2)

    least = plan.product.tiling.transpose_share_elements if in_strips else block
    cores = min(plan.cores(vector.cores), ceil_div(store.elements, least))
    room = max(1, vector.unified_buffer_bytes // (4 * copies * dtype.size_bytes))
    elements = plan.tiling.tile_elements or min(room, ceil_div(store.elements, cores))
    if in_strips:
        # A burst that straddles two blocks takes two transposes, as two of half the length do.
        tile = _strip(shape, across, elements, _SIDE // 2 if ragged_sides else _SIDE)
    else:
        tile = fit_tile(shape, elements, block, across if transposes else ())
    partition = partition_tiles(shape, tile, cores)
    allocator = BufferAllocator()
    rings = [
        allocator.add(name, Space.UB, dtype, prod(tile), copies) for name in ("input", "output")
    ]

    @cache
    def steps(size: Shape) -> tuple[Step, ...]:
        if vector.register_based:
            return (move_step(dtype, prod(size), "transpose" if transposes else "move"),)
        if not transposes and not ragged_sides:
            row, _ = bursts(size[-1:], load.strides[-1:])
            return (move_step(dtype, row, calls=prod(size) // row),)
        # Rows that are not whole blocks are padded, or packed, by turning them there and back.
        squares = ceil_div(prod(size) * max(2, dtype.size_bytes), 2 * _SIDE**2)
        return (Step("transpose", UINT16, _SIDE**2, squares * (transposes + 2 * ragged_sides)),)

    def stream(core: int) -> Stream:
        pipeline = Pipeline("Transpose", rings[:1], rings[1:], serial=copies == 1)

        def body(start: Shape, size: Shape) -> Stream:
            loads, stores = [cut(load, start, size)], [cut(store, start, size)]
            return pipeline.tile(loads, stores, lambda values: values, steps(size))

        yield from pipeline.open()
        yield from partition.loops(core, body)

    groups, key = partition.groups(stream), (tile, cores, copies)
    plan.kernels.append(
        Program(
            "Transpose",
            "vector",
            groups,
            [source],
            [target],
            allocator.buffers,
            key,
            tiles=partition.tiles,
        )
    )
    plan.note("The vendor's tiling of Transpose is not published; a likely one is timed.")


def _strip(shape: Shape, across: Shape, elements: int, width: int) -> Shape:
    """A tile that is `width` wide in the target's rows, and long in the source's."""
    tile = [1] * len(shape)
    tile[-1] = min(width, shape[-1], elements)
    others = [axis for axis in reversed(across) if axis != len(shape) - 1]
    lengths = fit_tile(tuple(shape[axis] for axis in others), elements // tile[-1], _SIDE)
    for axis, length in zip(others, lengths, strict=True):
        tile[axis] = length
    return tuple(tile)
