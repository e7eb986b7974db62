"""The negative log-likelihood, its gradient, and the fused cross entropy."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.partition import cut, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork
from npusim.kernels.reduction.timed_rows import in_rows, timed_rows
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.steps import chain

_TILE_ROWS = 512
# A row's target, its weight and its value.
_ROW_SCALARS = 3


def _picking(build: Builder, rows: int) -> list[Step]:
    if build.product.vector.register_based:
        return chain("gather*2 mul add", dt.FLOAT32, rows)
    return [Step("scalar", dt.FLOAT32, rows * _ROW_SCALARS)]


@kernel("NLLLoss", timing_only=True)
def nll_loss(build: Builder, x: Tensor, target: Tensor, *, clears: bool = False) -> None:
    """It reads one element of each row. With `clears`, a first stage zeroes each core's sums."""
    count, cores = target.elements, build.cores()
    if clears:
        sums = build.temporary((cores, 2), dt.FLOAT32)
        timed_rows(build, [], [sums], lambda *_: chain("duplicate", dt.FLOAT32, 2))
    x, target, out = in_rows(x, count), target.view((count,)), build.out
    build.note("The targets are not known; each row's first element stands for the one picked.")
    height = min(_TILE_ROWS, ceil_div(count, cores))
    loop = TileLoop(build, partition_tiles((count,), (height,), cores))
    loop.rings([target.dtype, x.dtype], [out.dtype], height)
    picked, is_summed = x.view((count,), x.strides[:1]), out.elements != count

    def work(start: Shape, size: Shape) -> TileWork:
        store = out.view((1,)) if is_summed else cut(out.view((count,)), start, size)
        loads = [cut(t, start, size) for t in (target, picked)]
        return TileWork(loads, [store], no_values, tuple(_picking(build, size[0])))

    loop.finish(work, [picked, target], [out])


@kernel("NLLLossGrad", timing_only=True)
def nll_loss_grad(build: Builder) -> None:
    """It writes zeros, and one element of each row."""
    out = in_rows(build.out, prod(build.out.shape[:-1]))

    def steps(rows: int, length: int) -> list[Step]:
        return [*chain("duplicate", dt.FLOAT32, rows * length), *_picking(build, rows)]

    timed_rows(build, [], [out], steps, splits_rows=True)


@kernel("CrossEntropyLoss", timing_only=True)
def cross_entropy(build: Builder, x: Tensor, target: Tensor) -> None:
    """The fused kernel, which also stores the log-probabilities."""
    require(x.ndim, "x has no axis of classes")

    def steps(rows: int, length: int) -> list[Step]:
        softmax = chain("cast*2 max sub*2 exp add", dt.FLOAT32, length, rows)
        return [*softmax, *_picking(build, rows)]

    x = in_rows(x, target.elements)
    timed_rows(build, [x], [build.result(x.shape, x.dtype)], steps)
