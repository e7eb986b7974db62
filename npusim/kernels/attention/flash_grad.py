"""The timing of fused attention's backward pass.

A step takes a block of queries and a block of keys. The cube makes the scores and the gradient of
the weights, the vector cores make the weights and the gradient of the scores from these, and the
cube makes three float32 gradients from those. Vector passes before and after clear and cast them.
"""

from npusim.base.dtypes import FLOAT32
from npusim.base.tensor import Tensor, ceil_div, require_shape
from npusim.kernels.attention.flash_kernel import check_attention
from npusim.kernels.attention.vector_passes import VectorPasses
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.cube_core import CubeCore, cube_buffers, most_columns
from npusim.kernels.spec import kernel
from npusim.program import BufferAllocator, Loop, Ring, Stream, group_blocks
from npusim.program.pipes import CUBE_MTE2, FIX, MTE2, MTE3

_BLOCK_SIDE = 512
_TILE_ROWS = 128
_SLOTS = 2


@kernel("FlashAttentionScoreGrad", timing_only=True)
def attention_grad(
    build: Builder, query: Tensor, key: Tensor, value: Tensor, upstream: Tensor, *, causal: bool
) -> None:
    check_attention(build.product, query, key, value, None)
    require_shape("upstream", upstream, (*query.shape[:3], value.shape[3]))
    gradients = [build.result((t.elements,), t.dtype) for t in (query, key, value)]
    build.note("The waits of all cores for one another between phases are not timed.")
    product, dtype, (batch, heads, queries, _) = build.product, query.dtype, query.shape
    down, across = (ceil_div(t.shape[2], _BLOCK_SIDE) for t in (query, key))
    rows, keys = queries // down, key.shape[2] // across
    pairs = [
        (q, k)
        for q in range(down)
        for k in range(across)
        if not causal or k <= q + max(0, across - down)
    ]
    steps = batch * heads * len(pairs)
    cores = min(steps, build.cores("mixed"))
    features = max(key.shape[3], value.shape[3])
    tile_rows = min(_TILE_ROWS, max(rows, keys))
    columns = min(max(keys, features), most_columns(product, 2 * tile_rows, dtype, 2))
    allocator = BufferAllocator()
    buffers = cube_buffers(allocator, product, dtype, tile_rows * columns)
    passes = VectorPasses(allocator, product, dtype)
    wide, narrow = (build.temporary((cores, _SLOTS, 2, rows, keys), t) for t in (FLOAT32, dtype))
    added = build.temporary((cores, max(rows, keys), features), FLOAT32)
    sums = [build.temporary((g.elements,), FLOAT32) for g in gradients]

    def stream(core: int) -> Stream:
        cube, pipelines, sub_cores = (
            CubeCore(product, buffers),
            passes.start(),
            range(product.sub_cores),
        )
        scored = [Ring("scores", _SLOTS, FIX, MTE2.on(n)) for n in sub_cores]
        weighted = [Ring("weights", _SLOTS, MTE3.on(n), CUBE_MTE2) for n in sub_cores]
        cleared = [Ring("cleared", 1, MTE3.on(n), MTE2.on(n)) for n in sub_cores]
        summed = [Ring("summed", 1, FIX, MTE2.on(n)) for n in sub_cores]

        def share(tensor: Tensor) -> Tensor:
            length = tensor.footprint_bytes // tensor.dtype.size_bytes // cores
            return tensor.view((length,), None, core * length)

        def blocks(iteration: int) -> list[Tensor]:
            head, pair = divmod(iteration * cores + core, len(pairs))
            (q, k), (item, head) = pairs[pair], divmod(head, heads)
            return [
                t.select(0, item).select(0, head * t.shape[1] // heads).narrow(0, at * n, n)
                for t, at, n in (
                    (query, q, rows),
                    (upstream, q, rows),
                    (key, k, keys),
                    (value, k, keys),
                )
            ]

        def multiply(left: Tensor, right: Tensor, out: Tensor) -> Stream:
            for top in range(0, left.shape[0], tile_rows):
                tall = top, min(tile_rows, left.shape[0] - top)
                for first in range(0, right.shape[1], columns):
                    span = first, min(columns, right.shape[1] - first)
                    tile = out.narrow(0, *tall).narrow(1, *span)
                    yield from cube.multiply(left.narrow(0, *tall), right.narrow(1, *span), tile)

        def slots(space: Tensor, iteration: int) -> list[Tensor]:
            return [
                space.select(0, core).select(0, iteration % _SLOTS).select(0, n) for n in (0, 1)
            ]

        def score(iteration: int) -> Stream:
            q, dy, k, v = blocks(iteration)
            yield from (ring.acquire for ring in scored)
            for left, right, out in zip((q, dy), (k, v), slots(wide, iteration), strict=True):
                yield from multiply(left, right.permute(1, 0), out)
            yield from (ring.publish for ring in scored)

        def weigh(iteration: int) -> Stream:
            loads, stores = (
                [t.view((t.elements,)) for t in slots(s, iteration)] for s in (wide, narrow)
            )
            yield from (*(r.receive for r in scored), *(r.acquire for r in weighted))
            yield from passes.run(pipelines, loads, stores, "muls sub exp div sub mul cast*2")
            yield from (*(r.release for r in scored), *(r.publish for r in weighted))

        def add(iteration: int) -> Stream:
            (q, dy, k, _), (weights, slopes) = blocks(iteration), slots(narrow, iteration)
            yield from (ring.receive for ring in weighted)
            for left, right in (
                (slopes, k),
                (slopes.permute(1, 0), q),
                (weights.permute(1, 0), dy),
            ):
                yield from multiply(left, right, added.select(0, core))
            yield from (ring.release for ring in weighted)

        def step(iteration: int) -> Stream:
            yield from score(iteration + 1)
            yield from weigh(iteration)
            yield from add(iteration)

        yield from cube.open()
        for part in (*pipelines, *scored, *weighted):
            yield from part.open()  # type: ignore[attr-defined]
        for total in map(share, sums):
            # Zeros are stored as pairs of the narrow type, which the output buffers hold.
            halves = total.elements * FLOAT32.size_bytes // dtype.size_bytes
            zeros = total._replace(dtype=dtype).view((halves,))
            yield from passes.run(pipelines, [], [zeros], "duplicate")
        yield from passes.run(pipelines, [share(upstream)] * 2, [], "cast*2 mul add")
        yield from (flag for ring in cleared for flag in (ring.publish, ring.receive))
        count = ceil_div(steps - core, cores)
        yield from score(0)
        yield Loop(count - 1, step)
        yield from weigh(count - 1)
        yield from add(count - 1)
        yield from (flag for ring in summed for flag in (ring.publish, ring.receive))
        for total, gradient in zip(sums, gradients, strict=True):
            yield from passes.run(pipelines, [share(total)], [share(gradient)], "muls cast")

    groups = group_blocks((ceil_div(steps - core, cores) for core in range(cores)), stream)
    outputs = [*gradients, wide, narrow, added, *sums]
    build.add("mixed", groups, [query, key, value, upstream], outputs, allocator.buffers, steps)
