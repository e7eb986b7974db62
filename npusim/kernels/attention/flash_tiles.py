"""Choosing the tiles of fused attention."""

from collections import Counter
from functools import partial
from math import prod

from npusim.base import dtypes as dt
from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_down
from npusim.kernels.attention.flash import WORKSPACE_SLOTS, FlashTiling
from npusim.kernels.attention.flash_direct import direct_buffers, shares_by_sub_core
from npusim.kernels.attention.online_softmax import chunk_bytes_per_row, softmax_buffers
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.cube_core import most_columns
from npusim.program import BufferAllocator

BLOCK_KEYS = 512
_BLOCK_ROWS = 128


def _block(extent: Shape, rows: int) -> tuple[int, int]:
    """The heads and the queries of a block of at most `rows`, cut evenly."""
    queries = ceil_div(extent[3], ceil_div(extent[3], rows))
    return ceil_div(extent[2], ceil_div(extent[2], rows // queries)), queries


def direct_tiling(
    build: Builder, extent: Shape, query: Tensor, key: Tensor, width: int
) -> FlashTiling | None:
    """The largest tiles that can stay on chip, if it has the paths and they are not too small."""
    product, cube = build.product, build.product.cube
    if (
        build.tiling.buffers
        or build.tiling.tile_elements
        or not {"l0c_to_ub", "ub_to_l1"} <= product.dma.keys()
    ):
        return None
    room_bytes = {
        Space.UB: product.vector.unified_buffer_bytes,
        Space.L1: cube.l1_bytes,
        Space.L0C: cube.l0c_bytes,
    }
    for rows in (_BLOCK_ROWS, _BLOCK_ROWS // 2):
        heads, queries = _block(extent, rows)
        sub_core_rows = max(
            prod(shares_by_sub_core(tall, queries, product.sub_cores)[0][0][1])
            for tall in {heads, 1}
        )
        for most in (BLOCK_KEYS, BLOCK_KEYS // 2, BLOCK_KEYS // 4):
            keys, allocator = min(most, key.shape[2]), BufferAllocator()
            tiling = FlashTiling(heads, queries, keys, sub_core_rows, max(keys, width), True)
            softmax_buffers(
                allocator, query.dtype, None, sub_core_rows, 1, keys, width, WORKSPACE_SLOTS
            )
            direct_buffers(allocator, product, query.dtype, tiling, max(key.shape[3], width))
            used_bytes: Counter[Space] = Counter()
            for buffer in allocator.buffers:
                used_bytes[buffer.space] += buffer.size_bytes * buffer.copies
            if all(used_bytes[space] <= room for space, room in room_bytes.items()):
                return tiling
    return None


def workspace_tiling(
    build: Builder,
    extent: Shape,
    dtype: dt.DType,
    length: int,
    width: int,
    mask: Tensor | None,
    copies: int,
) -> FlashTiling:
    """The tiles of a block whose scores go through the workspace, over `length` keys."""
    product = build.product
    buffer_bytes = product.vector.unified_buffer_bytes
    # The running sums of a sub-core's rows take at most a third of its buffer.
    summed_rows = product.sub_cores * (buffer_bytes // 3 // (width * 4))
    rows = round_down(min(_BLOCK_ROWS, summed_rows), product.cube.edge)
    heads, queries = _block(extent, rows)
    chosen = build.tiling.tile_elements
    keys = min(length, max(1, chosen // rows) if chosen else BLOCK_KEYS)
    sub_core_rows = ceil_div(heads * queries, product.sub_cores)
    free_bytes = buffer_bytes * 7 // 8 - sub_core_rows * width * 4
    row_bytes = partial(chunk_bytes_per_row, dtype, mask.dtype if mask else None)
    while keys > 16 and row_bytes(keys, width, copies) > free_bytes:
        keys //= 2
    fitting = max(1, free_bytes // row_bytes(keys, width, copies))
    chunk_rows = ceil_div(sub_core_rows, ceil_div(sub_core_rows, fitting))
    # Two result tiles fit L0C, so that one is stored while the next is computed.
    columns = min(max(keys, width), most_columns(product, 2 * heads * queries, dtype, copies))
    return FlashTiling(heads, queries, keys, chunk_rows, columns)
