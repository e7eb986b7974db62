"""aclnnFlashAttentionScore: fused attention."""

from functools import partial

from npusim.base import dtypes as dt
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.ops import checks
from npusim.ops.cube.matmul import require_cube_dtype
from npusim.ops.movement import contiguous, copy_into
from npusim.ops.plan import Plan
from npusim.ops.registry import op
from npusim.ops.tiling.cube import cube_buffers, most_columns
from npusim.ops.tiling.flash import (
    WORKSPACE_SLOTS,
    FlashBlock,
    FlashOperands,
    FlashTiling,
    chunks_by_lane,
)
from npusim.ops.tiling.grid import Deal, Run, deal_tiles
from npusim.ops.tiling.softmax_stream import chunk_bytes_per_row, softmax_buffers
from npusim.ops.tiling.splits import round_down
from npusim.program import Kernel, Layout, Stream, group_blocks

_BLOCK_ROWS = 128
_BLOCK_KEYS = 512
# With this many pairs of causal blocks a core, the small differences between pairs even out.
_EVEN_FROM_PAIRS = 8


@op("aclnnFlashAttentionScore")
def flash_attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """As PyTorch's `scaled_dot_product_attention`, on [batch, head, position, feature]."""
    checks.require_tensors(query=query, key=key, value=value, mask=mask or key, out=out or key)
    _check(plan, query, key, value, mask)
    shape = (*query.shape[:3], value.shape[3])
    out = out or plan.output(shape, query.dtype)
    checks.require_shape("out", out, shape)
    checks.require(out.dtype is query.dtype, f"out is {out.dtype}, but query is {query.dtype}")
    if not out.elements:
        return out
    query, key, value = (
        t if t.strides[3] == 1 else contiguous(plan, t) for t in (query, key, value)
    )
    result = out if out.strides[3] == 1 else plan.temporary(shape, out.dtype)
    diagonal = 0 if causal else None
    attention_kernel(plan, "FlashAttentionScore", query, key, value, result, mask, scale, diagonal)
    return out if result is out else copy_into(plan, result, out)


def _check(plan: Plan, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> None:
    require_cube_dtype(plan.product, query.dtype)
    checks.require(query.dtype.size_bytes > 1, f"attention does not take {query.dtype}")
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        checks.require(tensor.ndim == 4, f"{name} must be [batch, head, position, feature]")
        checks.require(tensor.dtype is query.dtype, f"{name} is {tensor.dtype}, not {query.dtype}")
    batch, heads, queries, features = query.shape
    checks.require_shape("key", key, (batch, *key.shape[1:3], features))
    checks.require_shape("value", value, (*key.shape[:3], value.shape[3]))
    checks.require(0 not in key.shape[1:], "there are no keys to attend to")
    cause = f"{heads} query heads cannot share {key.shape[1]} key heads evenly"
    checks.require(heads % key.shape[1] == 0, cause)
    if mask:
        checks.require(mask.dtype.kind in ("bool", "float"), "mask must be bool or floating-point")
        scores = query.view((batch, heads, queries, key.shape[2]))
        cause = f"mask has shape {list(mask.shape)}, which does not fit {list(scores.shape)}"
        checks.require(checks.broadcast_shape(mask, scores) == scores.shape, cause)


def attention_kernel(
    plan: Plan,
    name: str,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    diagonal: int | None = None,
) -> None:
    """Add the kernel. With a `diagonal`, query q sees only the keys up to `diagonal` + q."""
    product, copies, width = plan.product, plan.tiling.buffers or 2, value.shape[3]
    cores = plan.cores(min(product.cube.cores, product.vector.cores))
    grouped = partial(_by_key_head, key.shape[1])
    extent = grouped(query).shape[:4]
    tiling = _tiling(plan, extent, key, width, mask, copies)
    blocks = ceil_div(extent[3], tiling.queries)
    paired = diagonal is not None and blocks > 1 and extent[0] * query.shape[1] * blocks > cores
    if paired:
        deal = deal_tiles((*extent[:3], blocks), (1, 1, tiling.heads, 2), cores)
    else:
        deal = deal_tiles(extent, (1, 1, tiling.heads, tiling.queries), cores)

    rows, layout = tiling.heads * tiling.queries, Layout()
    chunks = max(
        len(chunks_by_lane(heads, queries, tiling.chunk_rows, product.lanes)[0])
        for heads in {tiling.heads, extent[2] % tiling.heads or 1}
        for queries in {tiling.queries, extent[3] % tiling.queries or 1}
    )
    mask_dtype = mask.dtype if mask else None
    buffers = (
        cube_buffers(layout, product, query.dtype, rows * tiling.columns, copies),
        softmax_buffers(
            layout, out.dtype, mask_dtype, tiling.chunk_rows, chunks, tiling.keys, width, copies
        ),
    )
    stages = (dt.FLOAT32, tiling.keys), (query.dtype, tiling.keys), (dt.FLOAT32, width)
    scores, weights, products = (
        plan.temporary((len(deal.runs), WORKSPACE_SLOTS, rows * n), dtype) for dtype, n in stages
    )
    operands = FlashOperands(
        grouped(query),
        key,
        value,
        mask and grouped(mask.expand((*query.shape[:3], key.shape[2]))),
        grouped(out),
        scores,
        weights,
        products,
        query.shape[3] ** -0.5 if scale is None else scale,
        diagonal,
    )

    def stream(core: int) -> Stream:
        block = FlashBlock(product, operands, tiling, buffers, core)

        def body(run: Run, turn: int) -> Stream:
            start = run.start(turn)
            if not paired:
                yield from block.attend(start, run.shape)
                return
            # An early block sees few keys and a late one many, so the two make an even load.
            for index in dict.fromkeys((blocks - 1 - start[3] // 2, start[3] // 2)):
                first = index * tiling.queries
                size = (*run.shape[:3], min(tiling.queries, extent[3] - first))
                yield from block.attend((*start[:3], first), size)

        yield from block.open()
        for run in deal.runs[core]:
            yield from block.loop(run.count, partial(body, run))
        yield from block.close()

    signatures = _signatures(deal, is_even=diagonal is None)
    plan.kernels.append(
        Kernel(
            name,
            "mixed",
            group_blocks(signatures, stream),
            [tensor for tensor in (query, key, value, mask) if tensor],
            [out, scores, weights, products],
            layout.buffers,
            key=(tiling, diagonal, cores),
            tiles=deal.tiles,
        )
    )


def _by_key_head(key_heads: int, tensor: Tensor) -> Tensor:
    """The head axis as two: the key head, and the query heads that share it."""
    (batch, heads, *inner), (outer, step, *steps) = tensor.shape, tensor.strides
    group = heads // key_heads
    return tensor.view((batch, key_heads, group, *inner), (outer, step * group, step, *steps))


def _tiling(
    plan: Plan, extent: Shape, key: Tensor, width: int, mask: Tensor | None, copies: int
) -> FlashTiling:
    product = plan.product
    buffer_bytes = product.vector.unified_buffer_bytes
    # The running sums of a lane's rows take at most a third of its buffer.
    summed_rows = product.lanes * (buffer_bytes // 3 // (width * 4))
    rows = round_down(min(_BLOCK_ROWS, summed_rows), product.cube.edge)
    queries = ceil_div(extent[3], ceil_div(extent[3], rows))
    heads = ceil_div(extent[2], ceil_div(extent[2], rows // queries))
    keys = min(
        key.shape[2],
        max(1, (plan.tiling.tile_elements or 0) // rows)
        if plan.tiling.tile_elements
        else _BLOCK_KEYS,
    )
    lane_rows = ceil_div(heads * queries, product.lanes)
    free_bytes = buffer_bytes * 7 // 8 - lane_rows * width * 4
    row_bytes = partial(chunk_bytes_per_row, key.dtype, mask.dtype if mask else None)
    while keys > 16 and row_bytes(keys, width, copies) > free_bytes:
        keys //= 2
    fitting = max(1, free_bytes // row_bytes(keys, width, copies))
    chunk_rows = ceil_div(lane_rows, ceil_div(lane_rows, fitting))
    # Two result tiles fit L0C, so that one is stored while the next is computed.
    columns = min(max(keys, width), most_columns(product, 2 * heads * queries, key.dtype, copies))
    return FlashTiling(heads, queries, keys, chunk_rows, columns)


def _signatures(deal: Deal, is_even: bool) -> list[object]:
    """Causal blocks differ in their work, so where a core has few, it matters which."""

    def positions(run: Run) -> object:
        if is_even or run.count >= _EVEN_FROM_PAIRS:
            return run.count
        return tuple(run.start(turn)[3] for turn in range(run.count))

    return [tuple((run.shape, positions(run)) for run in runs) for runs in deal.runs]
