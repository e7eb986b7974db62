"""aclnnConvolution and its gradients, on [batch, channel, ...] tensors. They give timing alone."""

from math import prod

from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.window.convolution import Convolution, convolution_kernel
from npusim.ops import checks
from npusim.ops.cube.matmul import require_cube_dtype
from npusim.ops.movement import contiguous
from npusim.ops.registry import op

_NOTE = "The bias, and the layout conversions around a convolution, are not timed."


@op("aclnnConvolution")
def convolution(plan: Plan, input: Tensor, weight: Tensor, result: Tensor) -> Tensor:
    """The shapes of the three tensors give the strides and the groups."""
    sizes = _sizes(plan, input, weight, result)
    input, weight = contiguous(plan, input), contiguous(plan, weight)
    convolution_kernel(plan, "Conv2D", sizes, input, weight, result)
    return result


@op("aclnnConvolutionBackward")
def convolution_backward(
    plan: Plan,
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    grad_input: Tensor | None = None,
    grad_weight: Tensor | None = None,
) -> list[Tensor]:
    sizes = _sizes(plan, input, weight, grad_output)
    grad_output, input, weight = (contiguous(plan, t) for t in (grad_output, input, weight))
    if grad_input:
        checks.require_shape("grad_input", grad_input, input.shape)
        convolution_kernel(plan, "Conv2DBackpropInput", sizes, grad_output, weight, grad_input)
    if grad_weight:
        checks.require_shape("grad_weight", grad_weight, weight.shape)
        convolution_kernel(plan, "Conv2DBackpropFilter", sizes, grad_output, input, grad_weight)
    return [gradient for gradient in (grad_input, grad_weight) if gradient]


def _sizes(plan: Plan, image: Tensor, weight: Tensor, result: Tensor) -> Convolution:
    checks.require_tensors(input=image, weight=weight, result=result)
    require_cube_dtype(plan.product, image.dtype)
    alike = all(
        (t.dtype, t.ndim) == (image.dtype, image.ndim) and t.elements
        for t in (image, weight, result)
    )
    cause = "input, weight and result must share a dtype and a rank of 3 or more, and hold elements"
    checks.require(alike and image.ndim > 2 and image.dtype.size_bytes > 1, cause)
    groups, spare = divmod(image.shape[1], weight.shape[1])
    fits = groups and not spare and not weight.shape[0] % groups
    cause = (
        f"a weight of {list(weight.shape)} cannot make {list(result.shape)} of {list(image.shape)}"
    )
    checks.require(fits and result.shape[:2] == (image.shape[0], weight.shape[0]), cause)
    plan.values = "host"
    plan.note(_NOTE)
    pixels = (tensor.elements // tensor.shape[1] for tensor in (image, result))
    channels = weight.shape[1], weight.shape[0] // groups
    return Convolution(
        image.shape[0], next(pixels), next(pixels), *channels, prod(weight.shape[2:]), groups
    )
