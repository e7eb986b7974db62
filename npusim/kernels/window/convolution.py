"""Convolutions and their gradients as matmuls. They give timing alone."""

from typing import NamedTuple

from npusim.base.errors import require
from npusim.base.tensor import Tensor, ceil_div, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.matmul_tiler import (
    Reading,
    Schedule,
    Terms,
    matmul_program,
    require_cube_dtype,
)
from npusim.kernels.matmul.result_tiles import quickest_tile
from npusim.kernels.partition import partition_tiles
from npusim.kernels.spec import kernel
from npusim.program.buffers import BLOCK_BYTES


class Convolution(NamedTuple):
    """Sizes of the forward pass. Pixels count over the batch, and channels within one group."""

    images: int
    in_pixels: int
    out_pixels: int
    in_channels: int
    out_channels: int
    taps: int
    groups: int = 1
    # The axes along which the window slides.
    axes: int = 2

    @property
    def stride(self) -> float:
        return float(max(1.0, self.in_pixels / self.out_pixels) ** (1 / self.axes))


@kernel(
    "Conv2D Conv2DV2 DepthwiseConv2D",
    "Conv2DBackpropInput Conv2DBackpropInputD Conv2DTranspose Conv2DTransposeD",
    "Conv2DBackpropFilter Conv2DBackpropFilterD",
    "Conv3D Conv3DV2",
    "Conv3DBackpropInput Conv3DBackpropInputV2 Conv3DTranspose Conv3DTransposeV2",
    "Conv3DBackpropFilter Conv3DBackpropFilterV2",
    timing_only=True,
)
def convolution(
    build: Builder, first: Tensor, second: Tensor, *, hf32: bool = True, **extents: int
) -> None:
    """On (image, filter), (gradient, filter) or (gradient, image). `extents` is a `Convolution`.

    An image reaches L1 once, and is spread into its windows on the way to L0.
    """
    name, out, sizes = build.name, build.out, Convolution(**extents)
    require(min(sizes) > 0, "the shapes do not make a convolution")
    require_cube_dtype(build.product, first.dtype)
    product, dtype = build.product, first.dtype
    cores, block = build.cores("cube"), BLOCK_BYTES // dtype.size_bytes
    # Narrow groups are packed side by side until they fill a block.
    packed = min(sizes.groups, max(1, block // sizes.in_channels))
    batches = ceil_div(sizes.groups, packed)
    inner, outer = (round_up(n * packed, block) for n in (sizes.in_channels, sizes.out_channels))
    windows = Reading(
        True,
        _overlap(sizes, product.tiling.convolution_band_pixels),
        stride=round(sizes.stride),
    )
    readings = [windows, Reading(True)]
    rows, depth, columns = sizes.out_pixels, inner * sizes.taps, outer
    if "Backprop" not in name and sizes.images > cores:
        # Each core takes the same number of whole images.
        cores = ceil_div(sizes.images, ceil_div(sizes.images, cores))
    elif name.endswith("Input"):
        rows, depth, columns = sizes.in_pixels, outer * sizes.taps, inner
        readings[0] = Reading(True, sizes.taps * sizes.in_pixels / sizes.out_pixels)
    elif name.endswith("Filter"):
        # The result is small and the sum long, so cores share out the pixels.
        slices = max(
            1, min(cores // batches, sizes.out_pixels // product.tiling.least_convolution_slice)
        )
        rows, depth, columns = outer, ceil_div(sizes.out_pixels, slices), inner * sizes.taps
        batches *= slices
        readings.reverse()

    a = first.view((batches, rows, depth))
    b = second.view((batches, depth, columns), (depth * columns, 1, depth))
    hf32 = hf32 and dtype.size_bytes == 4
    tile = quickest_tile(build, a, b, cores, hf32)
    partition = partition_tiles((batches, rows, columns), (1, *tile), cores)
    # Partial sums and padding have no place of their own in `out`, so each core stores to a tile.
    stores = build.temporary((partition.tiles, *tile), out.dtype)
    is_exact = batches * rows * columns == out.elements
    c = (out if is_exact else stores).view((batches, rows, columns))
    whole = Terms(first.view((1, first.elements)), second.view((1, second.elements)), c)
    schedule = Schedule(tile, partition, Terms(a, b, c).tile)
    matmul_program(build, whole, schedule, readings, hf32)
    if hf32:
        build.note("A float32 convolution is taken to run in HF32, as it does by default.")


def _overlap(sizes: Convolution, band_pixels: int) -> float:
    """Window elements for each one loaded. A band of outputs reads whole rows, and a margin."""
    stride, side = sizes.stride, sizes.taps ** (1 / sizes.axes)
    band_rows = band_pixels / (sizes.out_pixels / sizes.images) ** (1 / sizes.axes)
    margin = max(0.0, side - stride) / stride / band_rows
    return float(max(1.0, (side / stride) ** 2 / (1 + margin)))
