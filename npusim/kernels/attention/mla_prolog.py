"""The timing of MlaProlog: the projections, norms and rotations before latent attention."""

from math import prod

from npusim.base.dtypes import FLOAT32
from npusim.base.errors import require
from npusim.base.tensor import Tensor, ceil_div
from npusim.kernels.attention.vector_passes import VectorPasses
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.cube_core import CubeCore, cube_buffers, most_columns
from npusim.kernels.matmul.matmul_tiler import require_cube_dtype
from npusim.kernels.spec import kernel
from npusim.program import BufferAllocator, Loop, Ring, Stream, group_blocks
from npusim.program.pipes import CUBE_MTE2, FIX, MTE2, MTE3

_TILE_ROWS = 128
_NORM, _ROTATION = "mul add muls mul cast", "mul*2 add cast"


@kernel("MlaProlog MlaPrologV2 MlaPrologV3", timing_only=True)
def mla_prolog(
    build: Builder, tokens: Tensor, down: Tensor, up: Tensor, per_head: Tensor, cached: Tensor
) -> None:
    """The weights are the query's down, up and per-head projections and the cache's down
    projection, in any layout; only the per-head one needs its true shape.

    Every core takes a share of each matmul's columns, and its vector cores finish that share.
    """
    require_cube_dtype(build.product, up.dtype)
    require(tokens.ndim and down.elements >= tokens.shape[-1], "the weights do not fit the tokens")
    tokens = tokens.view((prod(tokens.shape[:-1]), tokens.shape[-1]))
    require(per_head.ndim == 3, "the per-head weight must be [head, feature, latent]")
    product, (count, hidden), features = build.product, tokens.shape, per_head.shape[1]
    cores = build.cores("mixed")
    # Each weight, its depth, the vector work on its result, and the stage whose result it takes.
    stages = (
        (down, hidden, _NORM, None),
        (cached, hidden, _NORM, None),
        (up, down.elements // hidden, _ROTATION, 0),
        (per_head, features, "cast", 2),
    )
    shares = [weight.elements // depth // cores for weight, depth, *_ in stages]
    require(min(shares), "the weights are too small to share out")
    rows, allocator = min(count, _TILE_ROWS), BufferAllocator()
    widest = min(max(shares), most_columns(product, 2 * rows, up.dtype, 2))
    buffers = cube_buffers(allocator, product, up.dtype, rows * widest)
    passes = VectorPasses(allocator, product, per_head.dtype)
    # Stands for what all the cores have made, which the later matmuls read.
    gathered = build.temporary((count, max(stages[2][1], features)), up.dtype)
    raw, finished = (
        [build.temporary((cores, count, share), dtype) for share in shares]
        for dtype in (FLOAT32, per_head.dtype)
    )

    def stream(core: int) -> Stream:
        cube, pipelines, sub_cores = (
            CubeCore(product, buffers),
            passes.start(),
            range(product.sub_cores),
        )
        made = [Ring("made", 1, FIX, MTE2.on(n)) for n in sub_cores]
        done = [[Ring(f"done {s}", 1, MTE3.on(n), CUBE_MTE2) for n in sub_cores] for s in range(4)]

        def stage(index: int) -> Stream:
            (weight, depth, instructions, source), share = stages[index], shares[index]
            left = tokens if source is None else gathered.narrow(1, 0, depth)
            out = raw[index].select(0, core)

            def band(top: int, height: int) -> Stream:
                for first in range(0, share, widest):
                    width = min(widest, share - first)
                    right = weight.view((depth, width), None, (core * share + first) * depth)
                    tile = out.narrow(0, top, height).narrow(1, first, width)
                    yield from cube.multiply(left.narrow(0, top, height), right, tile)

            if source is not None:
                yield from (ring.receive for ring in done[source])
            yield Loop(count // rows, lambda iteration: band(iteration * rows, rows))
            if tail := count % rows:
                yield from band(count - tail, tail)
            yield from (flag for ring in made for flag in (ring.publish, ring.receive))
            load, store = (t.view((out.elements,)) for t in (out, finished[index].select(0, core)))
            yield from passes.run(pipelines, [load], [store], instructions)
            yield from (ring.publish for ring in done[index])

        yield from cube.open()
        for pipeline in pipelines:
            yield from pipeline.open()
        for index in range(len(stages)):
            yield from stage(index)

    build.note("Only the new rows of the caches are written; cores do not wait for one another.")
    groups, outputs = group_blocks([0] * cores, stream), [*raw, *finished]
    tiles = cores * ceil_div(count, rows) * len(stages)
    inputs = [tokens, down, up, per_head, cached, gathered]
    build.add("mixed", groups, inputs, outputs, allocator.buffers, tiles)
