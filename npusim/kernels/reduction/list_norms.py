"""The norm of each tensor of a list."""

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.partition import cut, join_pieces, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.spec import kernel
from npusim.program.steps import cast_steps, chain


@kernel("ForeachNorm", timing_only=True)
def foreach_norm(build: Builder, *given: Tensor | None) -> None:
    """Orders 1 and 2. The cores share all the tensors, and each tile is reduced to one number."""
    tensors, cores = [t.view((t.elements,)) for t in given if t], build.cores()
    require(len({t.dtype for t in tensors}) == 1, "the list must have tensors of one dtype")
    dtype, total = tensors[0].dtype, sum(t.elements for t in tensors)
    # Each element has a float32 of scratch beside its copies.
    fitting = build.product.vector.unified_buffer_bytes // (8 + build.copies * dtype.size_bytes)
    tile = min(1 << (fitting.bit_length() - 1), ceil_div(total, cores))
    parts = (partition_tiles(t.shape, (min(tile, t.elements),), cores) for t in tensors)
    loop, sums = TileLoop(build, join_pieces(parts, cores)), build.temporary((1,), dt.FLOAT32)
    loop.rings([dtype], [], tile)
    loop.rings([], [dt.FLOAT32], 1)

    def work(start: Shape, size: Shape, index: int) -> TileWork:
        steps = *cast_steps(dtype, dt.FLOAT32, size[0]), *chain("mul reduce", dt.FLOAT32, size[0])
        return TileWork([cut(tensors[index], start, size)], [sums], no_values, steps)

    loop.finish(work, tensors, [sums])
