"""aclnnConvolution and its gradients, on [batch, channel, ...] tensors. They give timing alone."""

from math import prod

from npusim.base.tensor import Tensor
from npusim.kernels.matmul.matmul_tiler import require_cube_dtype
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous
from npusim.ops.registry import op

_NOTE = "The bias, and the layout conversions around a convolution, are not timed."


@op("aclnnConvolution", aten="convolution", results="result")
def convolution(
    plan: Plan, input: Tensor, weight: Tensor, result: Tensor, transposed: bool = False
) -> Tensor:
    """The shapes of the three tensors give the strides and the groups."""
    sizes = _sizes(plan, input, weight, result, transposed)
    input, weight = contiguous(plan, input), contiguous(plan, weight)
    plan.launch("Conv2D", [input, weight], [result], **sizes)
    return result


@op("aclnnConvolutionBackward", aten="convolution_backward", results="grad_input grad_weight")
def convolution_backward(
    plan: Plan,
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    grad_input: Tensor | None = None,
    grad_weight: Tensor | None = None,
    transposed: bool = False,
) -> list[Tensor]:
    sizes = _sizes(plan, input, weight, grad_output, transposed)
    grad_output, input, weight = (contiguous(plan, t) for t in (grad_output, input, weight))
    if grad_input:
        checks.require_shape("grad_input", grad_input, input.shape)
        plan.launch("Conv2DBackpropInput", [grad_output, weight], [grad_input], **sizes)
    if grad_weight:
        checks.require_shape("grad_weight", grad_weight, weight.shape)
        plan.launch("Conv2DBackpropFilter", [grad_output, input], [grad_weight], **sizes)
    return [gradient for gradient in (grad_input, grad_weight) if gradient]


def _sizes(
    plan: Plan, image: Tensor, weight: Tensor, result: Tensor, transposed: bool
) -> dict[str, int]:
    checks.require(not transposed, "a transposed convolution has no model")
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
    return {
        "images": image.shape[0],
        "in_pixels": image.elements // image.shape[1],
        "out_pixels": result.elements // result.shape[1],
        "in_channels": weight.shape[1],
        "out_channels": weight.shape[0] // groups,
        "taps": prod(weight.shape[2:]),
        "groups": groups,
    }
