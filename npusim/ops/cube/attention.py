"""Fused attention, for training and for inference."""

from collections import Counter
from functools import partial
from math import prod

from npusim.base import dtypes as dt
from npusim.base.tensor import Shape, Space, Tensor, ceil_div
from npusim.ops import checks
from npusim.ops.cube.matmul import require_cube_dtype
from npusim.ops.movement import contiguous, copy_into
from npusim.ops.plan import Plan
from npusim.ops.registry import op
from npusim.ops.tiling.cube import cube_buffers, most_columns
from npusim.ops.tiling.flash import WORKSPACE_SLOTS, FlashBlock, FlashOperands, FlashTiling
from npusim.ops.tiling.flash_direct import DirectBlock, direct_buffers, shares_by_lane
from npusim.ops.tiling.flash_workspace import Workspace, WorkspaceBlock, chunks_by_lane
from npusim.ops.tiling.grid import Deal, Run, deal_tiles
from npusim.ops.tiling.softmax_stream import STATISTICS, chunk_bytes_per_row, softmax_buffers
from npusim.ops.tiling.splits import round_down
from npusim.program import Kernel, Layout, Stream, group_blocks

_BLOCK_ROWS = 128
_BLOCK_KEYS = 512
# With this many pairs of causal blocks a core, the small differences between pairs even out.
_EVEN_FROM_PAIRS = 8
# One core merges the parts in turn, so more of them gain little.
_MOST_KEY_PARTS = 8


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
    check_attention(plan, query, key, value, mask)
    diagonal = 0 if causal else None
    return _attend(plan, "FlashAttentionScore", query, key, value, mask, scale, diagonal, out)


@op("aclnnFusedInferAttentionScore")
def infer_attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None = None,
    causal: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Attention over a cache, which may be of 8 bits. If `causal`, the last query sees all keys."""
    checks.require_tensors(query=query, key=key, value=value, out=out or key)
    is_narrow = key.dtype.size_bytes == 1 and key.dtype.kind in ("int", "float")
    check_attention(plan, query, key, value, None, key.dtype if is_narrow else None)
    if is_narrow:
        plan.note("An 8-bit cache goes straight to the cube; applying its scales is not timed.")
    diagonal = key.shape[2] - query.shape[2] if causal and query.shape[2] > 1 else None
    return _attend(plan, "FusedInferAttentionScore", query, key, value, None, scale, diagonal, out)


def _attend(
    plan: Plan,
    name: str,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float | None,
    diagonal: int | None,
    out: Tensor | None,
) -> Tensor:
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
    attention_kernel(plan, name, query, key, value, result, mask, scale, diagonal)
    return out if result is out else copy_into(plan, result, out)


def check_attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    cached: dt.DType | None = None,
) -> None:
    require_cube_dtype(plan.product, query.dtype)
    checks.require(query.dtype.size_bytes > 1, f"attention does not take {query.dtype}")
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        checks.require(tensor.ndim == 4, f"{name} must be [batch, head, position, feature]")
        dtype = cached if cached and name != "query" else query.dtype
        checks.require(tensor.dtype is dtype, f"{name} is {tensor.dtype}, not {dtype}")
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
    direct = None if mask else _direct_tiling(plan, extent, query, key, width)
    tiling = direct or _tiling(plan, extent, query.dtype, key.shape[2], width, mask, copies)
    blocks = ceil_div(extent[3], tiling.queries)
    paired = diagonal is not None and blocks > 1 and extent[0] * query.shape[1] * blocks > cores
    if paired:
        deal = deal_tiles((*extent[:3], blocks), (1, 1, tiling.heads, 2), cores)
    else:
        deal = deal_tiles(extent, (1, 1, tiling.heads, tiling.queries), cores)

    parts = 1 if paired else _key_parts(deal, cores, key.shape[2], tiling, diagonal)
    rows, layout = tiling.heads * tiling.queries, Layout()
    operands = FlashOperands(
        grouped(query),
        key,
        value,
        mask and grouped(mask.expand((*query.shape[:3], key.shape[2]))),
        grouped(out),
        query.shape[3] ** -0.5 if scale is None else scale,
        diagonal,
    )
    chunks = (
        1
        if direct
        else max(
            len(chunks_by_lane(heads, queries, tiling.chunk_rows, product.lanes)[0])
            for heads in {tiling.heads, extent[2] % tiling.heads or 1}
            for queries in {tiling.queries, extent[3] % tiling.queries or 1}
        )
    )
    softmax = softmax_buffers(
        layout,
        out.dtype,
        mask.dtype if mask else None,
        tiling.chunk_rows,
        chunks,
        tiling.keys,
        width,
        copies,
    )
    spaces: list[Tensor] = []
    if direct:
        on_chip = direct_buffers(layout, product, query.dtype, tiling, max(key.shape[3], width))
    else:
        cube = cube_buffers(layout, product, query.dtype, rows * tiling.columns, copies)
        stages = (dt.FLOAT32, tiling.keys), (query.dtype, tiling.keys), (dt.FLOAT32, width)
        slots = len(deal.runs) * parts, WORKSPACE_SLOTS
        spaces = [plan.temporary((*slots, rows * n), dtype) for dtype, n in stages]
    handed = (len(deal.runs), parts - 1, tiling.heads, tiling.queries, width + STATISTICS)
    found = [plan.temporary(handed, dt.FLOAT32)] if parts > 1 else []

    def stream(core: int) -> Stream:
        block: FlashBlock
        if direct:
            block = DirectBlock(product, operands, tiling, softmax, on_chip)
        else:
            workspace = Workspace(*(space.select(0, core) for space in spaces))
            block = WorkspaceBlock(product, operands, tiling, softmax, cube, workspace)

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
        if found:
            tile, part = divmod(core, parts)
            run = deal.runs[tile][0]
            yield from block.attend_part(run.start(0), run.shape, part, found[0].select(0, tile))
            return
        for run in deal.runs[core]:
            yield from block.loop(run.count, partial(body, run))
        yield from block.close()

    signatures = _signatures(deal, is_even=not paired and (diagonal is None or blocks == 1))
    if found:
        signatures = [(signature, part) for signature in signatures for part in range(parts)]
    plan.kernels.append(
        Kernel(
            name,
            "mixed",
            group_blocks(signatures, stream),
            [tensor for tensor in (query, key, value, mask) if tensor],
            [out, *spaces, *found],
            layout.buffers,
            key=(tiling, diagonal, cores),
            tiles=deal.tiles * parts,
        )
    )


def _by_key_head(key_heads: int, tensor: Tensor) -> Tensor:
    """The head axis as two: the key head, and the query heads that share it."""
    (batch, heads, *inner), (outer, step, *steps) = tensor.shape, tensor.strides
    group = heads // key_heads
    return tensor.view((batch, key_heads, group, *inner), (outer, step * group, step, *steps))


def _key_parts(
    deal: Deal, cores: int, length: int, tiling: FlashTiling, diagonal: int | None
) -> int:
    """Over how many cores a block's keys are split, where blocks are few and keys many."""
    if diagonal is not None and diagonal < length - _BLOCK_KEYS:
        return 1
    longest = length // max(_BLOCK_KEYS, tiling.keys)
    return max(1, min(cores // deal.tiles, longest, _MOST_KEY_PARTS))


def _block(extent: Shape, rows: int) -> tuple[int, int]:
    """The heads and the queries of a block of at most `rows`, cut evenly."""
    queries = ceil_div(extent[3], ceil_div(extent[3], rows))
    return ceil_div(extent[2], ceil_div(extent[2], rows // queries)), queries


def _direct_tiling(
    plan: Plan, extent: Shape, query: Tensor, key: Tensor, width: int
) -> FlashTiling | None:
    """The largest tiles that can stay on chip, if it has the paths and they are not too small."""
    product, cube = plan.product, plan.product.cube
    if (
        plan.tiling.buffers
        or plan.tiling.tile_elements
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
        lane_rows = max(
            prod(shares_by_lane(tall, queries, product.lanes)[0][0][1]) for tall in {heads, 1}
        )
        for most in (_BLOCK_KEYS, _BLOCK_KEYS // 2, _BLOCK_KEYS // 4):
            keys, layout = min(most, key.shape[2]), Layout()
            tiling = FlashTiling(heads, queries, keys, lane_rows, max(keys, width), True)
            softmax_buffers(layout, query.dtype, None, lane_rows, 1, keys, width, WORKSPACE_SLOTS)
            direct_buffers(layout, product, query.dtype, tiling, max(key.shape[3], width))
            used_bytes: Counter[Space] = Counter()
            for buffer in layout.buffers:
                used_bytes[buffer.space] += buffer.size_bytes * buffer.copies
            if all(used_bytes[space] <= room for space, room in room_bytes.items()):
                return tiling
    return None


def _tiling(
    plan: Plan,
    extent: Shape,
    dtype: dt.DType,
    length: int,
    width: int,
    mask: Tensor | None,
    copies: int,
) -> FlashTiling:
    product = plan.product
    buffer_bytes = product.vector.unified_buffer_bytes
    # The running sums of a lane's rows take at most a third of its buffer.
    summed_rows = product.lanes * (buffer_bytes // 3 // (width * 4))
    rows = round_down(min(_BLOCK_ROWS, summed_rows), product.cube.edge)
    heads, queries = _block(extent, rows)
    keys = min(
        length,
        max(1, (plan.tiling.tile_elements or 0) // rows)
        if plan.tiling.tile_elements
        else _BLOCK_KEYS,
    )
    lane_rows = ceil_div(heads * queries, product.lanes)
    free_bytes = buffer_bytes * 7 // 8 - lane_rows * width * 4
    row_bytes = partial(chunk_bytes_per_row, dtype, mask.dtype if mask else None)
    while keys > 16 and row_bytes(keys, width, copies) > free_bytes:
        keys //= 2
    fitting = max(1, free_bytes // row_bytes(keys, width, copies))
    chunk_rows = ceil_div(lane_rows, ceil_div(lane_rows, fitting))
    # Two result tiles fit L0C, so that one is stored while the next is computed.
    columns = min(max(keys, width), most_columns(product, 2 * heads * queries, dtype, copies))
    return FlashTiling(heads, queries, keys, chunk_rows, columns)


def _signatures(deal: Deal, is_even: bool) -> list[object]:
    """Causal blocks differ in their work, so where a core has few, it matters which."""

    def positions(run: Run) -> object:
        if is_even or run.count >= _EVEN_FROM_PAIRS:
            return run.count
        return tuple(run.start(turn)[3] for turn in range(run.count))

    return [tuple((run.shape, positions(run)) for run in runs) for runs in deal.runs]
