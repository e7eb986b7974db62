"""Max and average pooling and their gradients. The programs give timing alone."""

from collections.abc import Sequence
from math import prod

from npusim.base.dtypes import FLOAT32
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.kernels.builder import TILING_NOTE, Builder, no_values
from npusim.kernels.partition import fit_tile, partition_tiles
from npusim.kernels.pipeline import TileLoop, TileWork, even_split
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.steps import chain, move_step

# Planes of a channels-first tensor that are transposed together, to lie across the lanes.
_TRANSPOSED_PLANES = 16


@kernel(
    *("MaxPool", "MaxPoolV3", "MaxPool3D", "MaxPoolWithArgmax", "MaxPoolWithArgmaxV1"),
    *("MaxPoolWithArgmaxV2", "MaxPoolWithArgmaxV3", "MaxPool3DWithArgmaxV2", "AdaptiveMaxPool3d"),
    *("AvgPool", "AvgPoolV2", "AvgPool3D", "AdaptiveAvgPool2d"),
    timing_only=True,
)
def pool(build: Builder, image: Tensor, *, taps: int = 0) -> None:
    """A second output says where each maximum was."""
    pooled, mask = build.out, next(iter(build.outputs[1:]), None)
    # A bit mask has a plane for each tap.
    if mask and mask.ndim == 5 and mask.shape != pooled.shape:
        taps = mask.shape[2]
    _pool(build, image, pooled, taps, mask, backward=False)


@kernel(
    *("MaxPoolGrad", "MaxPoolV3Grad", "MaxPoolGradWithArgmax", "MaxPoolGradWithArgmaxV1"),
    *("MaxPoolGradWithArgmaxV2", "MaxPoolGradWithArgmaxV3", "MaxPool3DGradWithArgmax"),
    *("AvgPoolGrad", "AvgPoolV2Grad", "AvgPool3DGrad"),
    *("AdaptiveAvgPool2dGrad", "AdaptiveAvgPool3dGrad"),
    timing_only=True,
)
def pool_grad(build: Builder, *inputs: Tensor | None, taps: int = 0) -> None:
    """The gradient is the smallest input that is like the image. A maximum's places come last."""
    image, given = build.out, [tensor for tensor in inputs if tensor]
    alike = [t for t in given if t.dtype is image.dtype and t.ndim == image.ndim]
    require(alike, "no input is the gradient of the pooled image")
    positions = given[-1] if "Max" in build.name else None
    _pool(build, image, min(alike, key=lambda t: t.elements), taps, positions, backward=True)


def _pool(
    build: Builder,
    image: Tensor,
    pooled: Tensor,
    taps: int,
    positions: Tensor | None,
    backward: bool,
) -> None:
    """Each of a window's `taps` is a pass along a pooled row, with one pixel to a repeat.

    The axes on which the shapes differ are pooled, and those after them are channels.
    """
    fits = image.ndim == pooled.ndim > 0 and 0 < pooled.elements <= image.elements
    require(fits, f"{list(image.shape)} does not pool to {list(pooled.shape)}")
    if taps < 1:
        build.note("The window is taken to be the smallest that covers the image, unpadded.")
        taps = prod(map(_covering, image.shape, pooled.shape))
    differing = [a for a in range(image.ndim) if image.shape[a] != pooled.shape[a]]
    last = max(differing, default=max(0, image.ndim - 2))
    width, channels = pooled.shape[last], prod(pooled.shape[last + 1 :])
    lanes = build.product.vector.width_bytes // FLOAT32.size_bytes
    together = channels if channels > 1 else _TRANSPOSED_PLANES
    row_elements = width * ceil_div(together, lanes) * lanes
    instructions = "max" if "Max" in build.name and not backward else "add"
    if positions:
        instructions += " select bitwise" if backward else " compare bitwise"
        positions = positions.view((min(positions.elements, pooled.elements),))
    small = [pooled, *([positions] if positions else [])]
    inputs, outputs = (small, [image]) if backward else ([image], small)
    copies, room_bytes = build.copies, build.product.vector.unified_buffer_bytes
    bytes_per_element = copies * sum(t.dtype.size_bytes for t in (image, *small))
    elements, cores = even_split(build, image, room_bytes * 7 // 8, bytes_per_element)
    tile = fit_tile((image.elements,), elements, 256)
    loop = TileLoop(build, partition_tiles((image.elements,), tile, cores))
    loop.rings([t.dtype for t in inputs], [t.dtype for t in outputs], tile[0])

    def shares(tensors: Sequence[Tensor], start: int, size: int) -> list[Tensor]:
        whole = image.elements
        return [
            t.view((max(1, size * t.elements // whole),), None, start * t.elements // whole)
            for t in tensors
        ]

    def steps(size: int) -> tuple[Step, ...]:
        passes = ceil_div(size * pooled.elements * taps, image.elements * width * together)
        transposed = [move_step(image.dtype, size, "transpose")] if channels == 1 else []
        return (*transposed, *chain(instructions, FLOAT32, row_elements, passes))

    def work(start: Shape, size: Shape) -> TileWork:
        loads, stores = (shares(side, start[0], size[0]) for side in (inputs, outputs))
        return TileWork(loads, stores, no_values, steps(size[0]))

    loop.finish(work, inputs, outputs)
    build.note(TILING_NOTE)


def _covering(length: int, windows: int) -> int:
    stride = max(1, round(length / windows))
    return max(stride, length - (windows - 1) * stride)
