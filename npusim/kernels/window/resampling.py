"""Resizing, sampling at a grid, and adaptive averaging. The programs give timing alone.

With SIMT threads, each output has a thread. Without, the channels of a pixel lie across the lanes,
and the scalar unit finds each pixel.
"""

from math import ceil, gcd, prod

from npusim.base.dtypes import FLOAT32
from npusim.base.errors import require
from npusim.base.tensor import Tensor, ceil_div, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.indexing.item_tiler import Flow, itemwise, scalar, threads, whole
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.steps import cast_steps, chain

# Points that a core takes at once, and the threads that it runs at once.
_LOT_POINTS = 512


@kernel(
    "ResizeBilinearV2 ResizeBilinear UpsampleBilinear2d",
    "ResizeNearestNeighborV2 UpsampleNearest UpsampleNearest3d",
    timing_only=True,
)
def resize(build: Builder, image: Tensor) -> None:
    """Channels first, or in blocks of them with five axes."""
    out, sides = build.out, 2 if "Bilinear" in build.name else 1
    require(image.ndim == out.ndim >= 4 and image.shape[:2] == out.shape[:2], "not one image")
    # Rows that lie between those that are sampled are never read.
    rows = min(image.shape[2], sides * out.shape[2])
    loads = [Flow(image, image.elements // image.shape[2] * rows)]
    has_threads = build.product.vector.register_based
    lanes = out.shape[4] if out.ndim == 5 and not has_threads else 1

    def steps(n: float) -> list[Step]:
        if has_threads:
            return [threads(n, build.product.work.tap_gathers + 2 * sides**2)]
        blended = chain("sub*3 mul*3 add*3" if sides == 2 else "move", FLOAT32, ceil(n * lanes))
        if lanes == 1:
            return [*chain("gather", FLOAT32, ceil(n), sides), *blended]
        return [scalar(n * sides * build.product.work.blended_values), *blended]

    itemwise(build, out.elements // lanes, loads, whole(out), steps, 32, prefetches=False)


@kernel("GridSample GridSampler2D GridSampler3D", timing_only=True)
def grid_sample(
    build: Builder,
    image: Tensor,
    grid: Tensor,
    *,
    interpolation_mode: str = "bilinear",
    padding_mode: str = "zeros",
) -> None:
    out, axes = build.out, grid.ndim - 2
    require(
        axes > 0 and grid.shape[-1] == axes == image.ndim - 2, "the grid does not fit the image"
    )
    points = grid.elements // axes
    channels, spare = divmod(out.elements, points)
    require(not spare, "the grid does not give the output")
    taps = {"nearest": 1, "bicubic": 4}.get(interpolation_mode, 2) ** axes
    if build.product.vector.register_based:
        # A thread goes through the channels of its point.
        is_scattered = padding_mode == "reflection" or taps == 1
        build.note("Only reflected or nearest points are taken to fetch lines of their own.")
        work = build.product.work
        lines_cost = work.line_load_gathers * ceil_div(taps, 2)
        cost = channels * (lines_cost if is_scattered else work.tap_gathers * taps)
        loads = [Flow(image, min(image.elements, out.elements * taps)), *whole(grid)]
        itemwise(build, points, loads, whole(out), lambda n: [threads(n, cost)], _LOT_POINTS // 4)
        return

    def steps(n: float) -> list[Step]:
        weighted = chain("cast mul add", FLOAT32, ceil(n * channels), taps)
        # Each tap is a transfer of its own, and is turned to lie channels first.
        turned = chain("gather*3", FLOAT32, ceil(n * channels), taps)
        return [scalar(n * taps * build.product.work.tap_values), *weighted, *turned]

    loads = [Flow(image, out.elements * taps), *whole(grid)]
    itemwise(build, points, loads, whole(out), steps, _LOT_POINTS, prefetches=False)


@kernel("AdaptiveAvgPool3d", timing_only=True)
def adaptive_average(build: Builder, image: Tensor) -> None:
    """The axes on which the shapes differ are pooled, and those after them are channels."""
    out = build.out
    require(image.ndim == out.ndim > 0, f"{list(image.shape)} does not pool to {list(out.shape)}")
    # Two windows share a pixel wherever their border falls within one.
    read = prod(n + m - gcd(n, m) for n, m in zip(image.shape, out.shape, strict=True))
    taps = read / out.elements
    if build.product.vector.register_based:
        # A round of threads takes as long when some of them are idle.
        share = ceil_div(out.elements, build.cores())
        cost = taps * build.product.work.pooled_gathers * round_up(share, _LOT_POINTS) / share
        itemwise(build, out.elements, whole(image), whole(out), lambda n: [threads(n, cost)])
        return
    differing = [a for a in range(out.ndim) if image.shape[a] != out.shape[a]]
    channels = prod(out.shape[max(differing, default=out.ndim - 2) + 1 :])

    def steps(n: float) -> list[Step]:
        pixels = ceil(n * taps)
        widened = cast_steps(image.dtype, FLOAT32, pixels * channels)
        return [*widened, *chain("add", FLOAT32, channels, pixels), scalar(pixels + 4 * n)]

    itemwise(build, out.elements // channels, [Flow(image, read)], whole(out), steps)
