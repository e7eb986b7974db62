"""Resizing, sampling at a grid, and adaptive averaging. They give timing alone."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, ceil_div
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.copy_ops import inplace_copy, trans_data
from npusim.ops.movement import as_dtype, contiguous, launch_into, produce
from npusim.ops.registry import op

_BLOCK_CHANNELS = 16
# In the order in which PyTorch numbers them.
INTERPOLATIONS, PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


def _require_images(image: Tensor, out: Tensor, *ranks: int) -> None:
    checks.require_tensors(self=image, out=out)
    cause = f"{list(image.shape)} and {list(out.shape)} are not images of the same channels"
    checks.require(
        image.ndim == out.ndim and out.ndim in ranks and image.shape[0] == out.shape[0], cause
    )
    checks.require(image.elements and out.elements, "an image has no elements")


def _channels_last(plan: Plan, image: Tensor) -> Tensor:
    return contiguous(plan, image.permute(0, *range(2, image.ndim), 1))


@op("aclnnUpsampleBilinear2d", aten="upsample_bilinear2d", results="out")
def resize_bilinear(plan: Plan, self: Tensor, out: Tensor) -> Tensor:
    """Without threads, the kernel takes blocks of 16 channels and gives float32."""
    _require_images(self, out, 4)
    if plan.product.vector.register_based:
        return launch_into(plan, "ResizeBilinearV2", [contiguous(plan, self)], out)
    dtype = dt.FLOAT32 if self.dtype is dt.BFLOAT16 else self.dtype

    def blocked(image: Tensor) -> Tensor:
        batch, channels, *pixels = image.shape
        shape = batch, ceil_div(channels, _BLOCK_CHANNELS), *pixels, _BLOCK_CHANNELS
        plain = as_dtype(plan, image, dtype)
        return trans_data(plan, plain, plan.temporary(shape, dtype), "NC1HWC0", True)

    # The call converts the output too, though it needs only its shape.
    source, result = blocked(self), plan.temporary(blocked(out).shape, dt.FLOAT32)
    plan.launch("ResizeBilinearV2", [source], [result])
    return produce(plan, out, dt.FLOAT32, lambda y: trans_data(plan, y, result, "NC1HWC0", False))


@op("aclnnUpsampleNearest2d", aten="upsample_nearest2d _upsample_nearest_exact2d", results="out")
def resize_nearest(plan: Plan, self: Tensor, out: Tensor) -> Tensor:
    _require_images(self, out, 4)
    return launch_into(plan, "ResizeNearestNeighborV2", [contiguous(plan, self)], out)


@op("aclnnGridSampler3D", aten="grid_sampler_3d", results="out")
@op("aclnnGridSampler2D", aten="grid_sampler_2d", results="out")
def grid_sample(
    plan: Plan,
    input: Tensor,
    grid: Tensor,
    out: Tensor,
    interpolation_mode: int = 0,
    padding_mode: int = 0,
) -> Tensor:
    _require_images(input, out, 4, 5)
    checks.require_tensors(grid=grid)
    checks.require({interpolation_mode, padding_mode} <= {0, 1, 2}, "a mode must be 0, 1 or 2")
    arrange = contiguous if plan.product.vector.register_based else _channels_last
    inputs = [arrange(plan, input), contiguous(plan, grid)]
    interpolation, padding = INTERPOLATIONS[interpolation_mode], PADDINGS[padding_mode]
    return launch_into(
        plan, "GridSample", inputs, out, interpolation_mode=interpolation, padding_mode=padding
    )


@op("aclnnAdaptiveAvgPool2d", aten="_adaptive_avg_pool2d", results="out")
def adaptive_average_2d(plan: Plan, self: Tensor, out: Tensor) -> Tensor:
    _require_images(self, out, 3, 4)
    return _adaptive_average(plan, self, out, 2)


@op("aclnnAdaptiveAvgPool3d", aten="_adaptive_avg_pool3d", results="out")
def adaptive_average_3d(plan: Plan, self: Tensor, out: Tensor) -> Tensor:
    _require_images(self, out, 4, 5)
    return _adaptive_average(plan, self, out, 3)


def _adaptive_average(plan: Plan, image: Tensor, out: Tensor, axes: int) -> Tensor:
    checks.require_shape("out", out, (*image.shape[:-axes], *out.shape[-axes:]))
    if prod(out.shape[-axes:]) == 1:
        rows = contiguous(plan, image).view((out.elements, prod(image.shape[-axes:]), 1))
        return launch_into(plan, "ReduceMean", [rows], out)
    if plan.product.vector.register_based:
        return launch_into(plan, "AdaptiveAvgPool3d", [contiguous(plan, image)], out)
    order = list(range(image.ndim))
    order.append(order.pop(-axes - 1))
    pooled = plan.temporary(out.permute(*order).shape, out.dtype)
    plan.launch("AdaptiveAvgPool3d", [contiguous(plan, image.permute(*order))], [pooled])
    return inplace_copy(plan, out, pooled.permute(*map(order.index, range(out.ndim))))
