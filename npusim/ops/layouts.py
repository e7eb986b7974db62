"""TransData: conversion between a plain layout and one that keeps an axis in blocks."""

from math import prod

from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import move_step
from npusim.kernels.layout.joins import TILING_NOTE, even_split
from npusim.kernels.partition import cut, fit_tile, partition_tiles
from npusim.kernels.pipeline import Pipeline
from npusim.ops import checks
from npusim.ops.registry import op
from npusim.program import BufferAllocator, Program, Step, Stream

_KERNEL = "TransData"
BLOCKED_FORMATS = ("FRACTAL_NZ", "NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D")


@op(_KERNEL)
def trans_data(plan: Plan, plain: Tensor, blocked: Tensor, format: str, to_blocked: bool) -> Tensor:
    """Timing alone. `blocked` has its stored shape, and `plain` has its channels on axis 1."""
    checks.require(format in BLOCKED_FORMATS, f"format must be one of {BLOCKED_FORMATS}")
    fits = plain.ndim >= 2 and blocked.ndim >= 4 and 0 < plain.elements <= blocked.elements
    checks.require(fits, f"{list(blocked.shape)} is not {list(plain.shape)} in {format}")
    plan.values = "host"
    flat, blocks = _views(plain, blocked, format)
    dtype, lanes, copies = plain.dtype, blocks.shape[3], plan.tiling.buffers or 2
    room_bytes = plan.product.vector.unified_buffer_bytes
    elements, cores = even_split(plan, blocked, room_bytes, 2 * copies * dtype.size_bytes)
    # The axis along which one side runs, where that is not the last, gets a side of the tile.
    across = (1,) if format == "FRACTAL_NZ" else (0,) if "FRACTAL_Z" in format else ()
    batch, count, length = fit_tile(blocks.shape[:3], max(1, elements // lanes), 16, across)
    tile = batch, count * lanes, length
    partition, allocator = partition_tiles(flat.shape, tile, cores), BufferAllocator()
    rings = [
        allocator.add(role, Space.UB, dtype, prod(tile), copies) for role in ("input", "output")
    ]

    def steps(size: Shape) -> tuple[Step, ...]:
        if format == "FRACTAL_NZ":
            return (move_step(dtype, prod(size) // size[1], calls=size[1]),)
        transposed = move_step(dtype, prod(size), "transpose")
        # The blocks of one filter end up apart, and each takes an instruction to place.
        return (
            (transposed, move_step(dtype, lanes, calls=prod(size[:3]))) if across else (transposed,)
        )

    def stream(core: int) -> Stream:
        pipeline = Pipeline(_KERNEL, rings[:1], rings[1:])

        def body(start: Shape, size: Shape) -> Stream:
            padded = size[0], ceil_div(size[1], lanes), size[2], lanes
            corner = start[0], start[1] // lanes, start[2], 0
            ends = [cut(flat, start, size)], [cut(blocks, corner, padded)]
            loads, stores = ends if to_blocked else ends[::-1]
            return pipeline.tile(loads, stores, lambda _: 0, steps(padded))

        yield from pipeline.open()
        yield from partition.loops(core, body)

    source, target = (plain, blocked) if to_blocked else (blocked, plain)
    groups, key = partition.groups(stream), (format, to_blocked, tile, cores)
    plan.kernels.append(
        Program(
            _KERNEL,
            "vector",
            groups,
            [source],
            [target],
            allocator.buffers,
            key,
            tiles=partition.tiles,
        )
    )
    plan.note(TILING_NOTE)
    return target


def _views(plain: Tensor, blocked: Tensor, format: str) -> tuple[Tensor, Tensor]:
    """(batch, the axis that is cut, the rest), and (batch, block, the rest, within a block)."""
    lanes = blocked.shape[-1]
    if format == "FRACTAL_NZ":
        flat = plain.view((prod(plain.shape[:-2]), *plain.shape[-2:])).permute(0, 2, 1)
    else:
        flat = plain.view((*plain.shape[:2], prod(plain.shape[2:])))
    batch, channels, length = flat.shape
    count = ceil_div(channels, lanes)
    is_inside = batch * count * length * lanes <= blocked.elements
    checks.require(is_inside, f"{list(blocked.shape)} is too small for {list(plain.shape)}")
    if "FRACTAL_Z" in format:
        filters = blocked.elements // (count * length * lanes)
        stored = blocked.view((count, length, filters, lanes)).permute(2, 0, 1, 3)
        return flat, stored.narrow(0, 0, batch)
    padded = prod(blocked.shape[-3:-1]) if format == "FRACTAL_NZ" else length
    return flat, blocked.view((batch, count, padded, lanes)).narrow(2, 0, length)
