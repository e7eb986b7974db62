"""Pooling rows and their gradients."""

from npusim.base.tensor import Tensor
from npusim.frontends.profile.translation import Placed, translates

_FORWARD = (
    *("MaxPool", "MaxPoolV3", "MaxPool3D", "MaxPoolWithArgmax", "MaxPoolWithArgmaxV1"),
    *("MaxPoolWithArgmaxV2", "MaxPoolWithArgmaxV3", "MaxPool3DWithArgmaxV2", "AdaptiveMaxPool3d"),
    *("AvgPool", "AvgPoolV2", "AvgPool3D", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d"),
)
_BACKWARD = (
    *("MaxPoolGrad", "MaxPoolV3Grad", "MaxPoolGradWithArgmax", "MaxPoolGradWithArgmaxV1"),
    *("MaxPoolGradWithArgmaxV2", "MaxPoolGradWithArgmaxV3", "MaxPool3DGradWithArgmax"),
    *("AvgPoolGrad", "AvgPoolV2Grad", "AvgPool3DGrad"),
    *("AdaptiveAvgPool2dGrad", "AdaptiveAvgPool3dGrad"),
)


@translates(*_FORWARD)
def _forward(placed: Placed) -> None:
    image, pooled = placed.input(0), placed.output()
    positions = next(filter(None, placed.outputs[1:]), None)
    taps = _taps(placed, image, pooled, positions)
    placed.op("Pool", placed.row.type, image, pooled, taps, positions)


@translates(*_BACKWARD)
def _backward(placed: Placed) -> None:
    image, inputs = placed.output(), [tensor for tensor in placed.inputs if tensor]
    alike = [t for t in inputs if t.dtype is image.dtype and t.ndim == image.ndim]
    pooled = min(alike, key=lambda tensor: tensor.elements)
    positions = inputs[-1] if "Max" in placed.row.type else None
    taps = _taps(placed, image, pooled, None)
    placed.op("Pool", placed.row.type, image, pooled, taps, positions, backward=True)


def _taps(placed: Placed, image: Tensor, pooled: Tensor, mask: Tensor | None) -> int:
    # A bit mask has a plane for each tap.
    if mask and mask.ndim == 5 and mask.shape != pooled.shape:
        return mask.shape[2]
    placed.plan.note("The window is taken to be the smallest that covers the image, unpadded.")
    taps = 1
    for length, count in zip(image.shape, pooled.shape, strict=True):
        stride = max(1, round(length / count))
        taps *= max(stride, length - (count - 1) * stride)
    return taps
