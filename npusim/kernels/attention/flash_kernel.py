"""The kernel of fused attention: its buffers, and its blocks partitioned among the cores."""

from functools import partial

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import (
    Shape,
    Space,
    Tensor,
    broadcast_shape,
    ceil_div,
    require_shape,
    round_up,
)
from npusim.kernels.attention.flash import WORKSPACE_SLOTS, FlashBlock, FlashOperands, FlashTiling
from npusim.kernels.attention.flash_direct import DirectBlock, direct_buffers
from npusim.kernels.attention.flash_tiles import BLOCK_KEYS, direct_tiling, workspace_tiling
from npusim.kernels.attention.flash_workspace import Workspace, WorkspaceBlock, chunks_by_sub_core
from npusim.kernels.attention.online_softmax import STATISTICS, softmax_buffers
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.cube_core import cube_buffers
from npusim.kernels.matmul.matmul_tiler import require_cube_dtype
from npusim.kernels.partition import Partition, TileRun, partition_tiles
from npusim.kernels.spec import kernel
from npusim.product import Product
from npusim.program import BufferAllocator, Stream, group_blocks

# With this many pairs of causal blocks a core, the small differences between pairs even out.
_EVEN_FROM_PAIRS = 8
# The cores share out the blocks of one head before the next, so its keys are fetched once.
_HEAD_BY_HEAD = (-2, 1)


@kernel(
    "FlashAttentionScore",
    "FusedInferAttentionScore IncreFlashAttention PromptFlashAttention",
    "FlashAttention",
)
def attention(
    build: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    diagonal: int | None = None,
) -> None:
    """On [batch, head, position, feature]. Query q sees only the keys up to `diagonal` + q."""
    attend(build, query, key, value, mask, build.out, scale, diagonal)


def attend(
    build: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    scale: float | None = None,
    diagonal: int | None = None,
) -> None:
    check_attention(build.product, query, key, value, mask, key.dtype)
    product, copies, width = build.product, build.copies, value.shape[3]
    cores = build.cores("mixed")
    grouped = partial(_by_key_head, key.shape[1])
    extent = grouped(query).shape[:4]
    direct = None if mask else direct_tiling(build, extent, query, key, width)
    length = key.shape[2]
    tiling = direct or workspace_tiling(build, extent, query.dtype, length, width, mask, copies)
    blocks = ceil_div(extent[3], tiling.queries)
    paired = diagonal is not None and blocks > 1 and extent[0] * query.shape[1] * blocks > cores
    if paired:
        partition = partition_tiles(
            (*extent[:3], blocks), (1, 1, tiling.heads, 2), cores, _HEAD_BY_HEAD
        )
    else:
        partition = partition_tiles(
            extent, (1, 1, tiling.heads, tiling.queries), cores, _HEAD_BY_HEAD
        )

    parts = 1 if paired else _key_parts(partition, cores, length, tiling, diagonal)
    parts = min(parts, product.tiling.most_key_parts)
    rows, allocator = tiling.heads * tiling.queries, BufferAllocator()
    operands = FlashOperands(
        grouped(query),
        key,
        value,
        mask and grouped(mask.expand((*query.shape[:3], length))),
        grouped(out),
        query.shape[3] ** -0.5 if scale is None else scale,
        diagonal,
        drains=diagonal is not None and not direct and build.name == "FusedInferAttentionScore",
    )
    chunks = 1 if direct else _most_chunks(extent, tiling, product.sub_cores)
    softmax = softmax_buffers(
        allocator,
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
        on_chip = direct_buffers(allocator, product, query.dtype, tiling, max(key.shape[3], width))
    else:
        held = allocator.add("queries", Space.L1, query.dtype, rows * query.shape[3])
        spared_bytes = round_up(held.size_bytes, 512)
        cube = cube_buffers(
            allocator,
            product,
            query.dtype,
            rows * tiling.columns,
            copies,
            spared_bytes=spared_bytes,
        )
        stages = (dt.FLOAT32, tiling.keys), (query.dtype, tiling.keys), (dt.FLOAT32, width)
        slots = len(partition.runs) * parts, WORKSPACE_SLOTS
        spaces = [build.temporary((*slots, rows * n), dtype) for dtype, n in stages]
    handed = (len(partition.runs), parts - 1, tiling.heads, tiling.queries, width + STATISTICS)
    found = [build.temporary(handed, dt.FLOAT32)] if parts > 1 else []

    def stream(core: int) -> Stream:
        if core >= len(partition.runs) * parts:
            return
        block: FlashBlock
        if direct:
            block = DirectBlock(product, operands, tiling, softmax, on_chip)
        else:
            workspace = Workspace(*(space.select(0, core) for space in spaces))
            block = WorkspaceBlock(product, operands, tiling, softmax, cube, workspace, held)

        def body(run: TileRun, iteration: int) -> Stream:
            start = run.start(iteration)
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
            run = partition.runs[tile][0]
            yield from block.attend_part(run.start(0), run.shape, part, found[0].select(0, tile))
            return
        for run in partition.runs[core]:
            yield from block.loop(run.count, partial(body, run))
        yield from block.close()

    signatures = _signatures(partition, is_even=not paired and (diagonal is None or blocks == 1))
    if found:
        signatures = [(signature, part) for signature in signatures for part in range(parts)]
    if build.name != "FlashAttentionScore":
        # Lengths may be known only on the device, so the host launches every core.
        signatures += [None] * (cores - len(signatures))
    groups, inputs = group_blocks(signatures, stream), [t for t in (query, key, value, mask) if t]
    outputs = [out, *spaces, *found]
    build.add("mixed", groups, inputs, outputs, allocator.buffers, partition.tiles * parts)


def check_attention(
    product: Product,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    cached: dt.DType | None = None,
) -> None:
    require_cube_dtype(product, query.dtype)
    require(query.dtype.size_bytes > 1, f"attention does not take {query.dtype}")
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        require(tensor.ndim == 4, f"{name} must be [batch, head, position, feature]")
        dtype = cached if cached and name != "query" else query.dtype
        require(tensor.dtype is dtype, f"{name} is {tensor.dtype}, not {dtype}")
    batch, heads, queries, features = query.shape
    require_shape("key", key, (batch, *key.shape[1:3], features))
    require_shape("value", value, (*key.shape[:3], value.shape[3]))
    require(0 not in key.shape[1:], "there are no keys to attend to")
    cause = f"{heads} query heads cannot share {key.shape[1]} key heads evenly"
    require(heads % key.shape[1] == 0, cause)
    if mask:
        require(mask.dtype.kind in ("bool", "float"), "mask must be bool or floating-point")
        scores = query.view((batch, heads, queries, key.shape[2]))
        cause = f"mask has shape {list(mask.shape)}, which does not fit {list(scores.shape)}"
        require(broadcast_shape(mask, scores) == scores.shape, cause)


def _by_key_head(key_heads: int, tensor: Tensor) -> Tensor:
    """The head axis as two: the key head, and the query heads that share it."""
    (batch, heads, *inner), (outer, step, *steps) = tensor.shape, tensor.strides
    group = heads // key_heads
    return tensor.view((batch, key_heads, group, *inner), (outer, step * group, step, *steps))


def _most_chunks(extent: Shape, tiling: FlashTiling, sub_cores: int) -> int:
    """The most chunks that a sub-core has, in a whole block or in one at an edge."""
    return max(
        len(chunks_by_sub_core(heads, queries, tiling.chunk_rows, sub_cores)[0])
        for heads in {tiling.heads, extent[2] % tiling.heads or 1}
        for queries in {tiling.queries, extent[3] % tiling.queries or 1}
    )


def _key_parts(
    partition: Partition, cores: int, length: int, tiling: FlashTiling, diagonal: int | None
) -> int:
    """Over how many cores a block's keys are split, where blocks are few and keys many."""
    if diagonal is not None and diagonal < length - BLOCK_KEYS:
        return 1
    longest = length // max(BLOCK_KEYS, tiling.keys)
    return max(1, min(cores // partition.tiles, longest))


def _signatures(partition: Partition, is_even: bool) -> list[object]:
    """Causal blocks differ in their work, so where a core has few, it matters which."""

    def positions(run: TileRun) -> object:
        if is_even or run.count >= _EVEN_FROM_PAIRS:
            return run.count
        return tuple(run.start(iteration)[3] for iteration in range(run.count))

    return [tuple((run.shape, positions(run)) for run in runs) for runs in partition.runs]
