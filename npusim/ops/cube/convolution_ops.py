"""aclnnConvolution and its gradients, on [batch, channel, ...] tensors. They give timing alone."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, ceil_div
from npusim.kernels.matmul.matmul_tiler import require_cube_dtype
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.cube.matmul_ops import for_cube
from npusim.ops.movement import as_dtype, contiguous
from npusim.ops.registry import op
from npusim.program.buffers import BLOCK_BYTES


@op("aclnnConvolution", aten="convolution", results="result")
def convolution(
    plan: Plan,
    input: Tensor,
    weight: Tensor,
    result: Tensor,
    transposed: bool = False,
    bias: Tensor | None = None,
    hf32: bool = True,
) -> Tensor:
    """The shapes of the three tensors give the strides and the groups."""
    checks.require_tensors(input=input, weight=weight, result=result, bias=bias or input)
    # A transposed convolution is the input's gradient of the one that goes the other way.
    route = _Route(
        plan, hf32, *((result, weight, input) if transposed else (input, weight, result))
    )
    if bias and bias.dtype is dt.BFLOAT16 and route.is_blocked:
        as_dtype(plan, bias, dt.FLOAT32)
    route.run("BackpropInput" * transposed, route.image(input), route.filter(weight), result)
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
    hf32: bool = True,
) -> list[Tensor]:
    checks.require_tensors(grad_output=grad_output, input=input, weight=weight)
    order = -1 if transposed else 1
    route = _Route(plan, hf32, *(input, weight, grad_output)[::order])
    if not grad_input and not grad_weight:
        return []
    upstream = route.image(grad_output)
    if grad_input:
        checks.require_shape("grad_input", grad_input, input.shape)
        route.run("" if transposed else "BackpropInput", upstream, route.filter(weight), grad_input)
    if grad_weight:
        checks.require_shape("grad_weight", grad_weight, weight.shape)
        first, second = (upstream, route.image(input))[::order]
        route.run("BackpropFilter", first, second, grad_weight)
    return [gradient for gradient in (grad_input, grad_weight) if gradient]


class _Route:
    """The kernels of one call: where the library needs blocked layouts, TransData at each end."""

    def __init__(
        self, plan: Plan, hf32: bool, image: Tensor, weight: Tensor, result: Tensor
    ) -> None:
        self._plan, self._sizes = plan, _sizes(plan, image, weight, result) | {"hf32": hf32}
        self._name = "Conv3D" if image.ndim > 4 else "Conv2D"
        self.is_blocked = plan.product.library.needs_blocked_layouts

    def image(self, plain: Tensor) -> Tensor:
        plain = for_cube(self._plan, contiguous(self._plan, plain))
        if not self.is_blocked:
            return plain
        return self._convert(plain, self._blocked_image(plain), "NC1HWC0", True)

    def filter(self, plain: Tensor) -> Tensor:
        plain = for_cube(self._plan, contiguous(self._plan, plain))
        if not self.is_blocked:
            return plain
        blocked = self._blocked_filter(plain, plain.dtype.size_bytes == 2)
        blocked = self._convert(plain, blocked, "FRACTAL_Z", True)
        if self._sizes["groups"] == 1:
            return blocked
        # A second pass sets each group's filters on the diagonal of a block of zeros.
        return self._convert(plain, self._blocked_filter(plain, True), "FRACTAL_Z", True)

    def run(self, part: str, first: Tensor, second: Tensor, out: Tensor) -> None:
        name, is_filter = self._name + part, part == "BackpropFilter"
        stores_plain = not self.is_blocked or (name == "Conv2D" and out.dtype is dt.FLOAT16)
        if stores_plain:
            self._plan.launch(name, [first, second], [out], **self._sizes)
            return
        # Cores add their parts of a filter's gradient to zeros.
        blocked = self._blocked_filter(out, True) if is_filter else self._blocked_image(out)
        self._plan.launch(name, [first, second], [blocked], **self._sizes)
        if is_filter and self._sizes["groups"] > 1:
            self._convert(self._blocked_filter(out, True), out, "FRACTAL_Z", False)
        self._convert(blocked, out, "FRACTAL_Z" if is_filter else "NC1HWC0", False)

    def _blocked_image(self, plain: Tensor) -> Tensor:
        lanes, (batch, channels, *pixels) = BLOCK_BYTES // plain.dtype.size_bytes, plain.shape
        shape = batch, ceil_div(channels, lanes), 1, prod(pixels), lanes
        return self._plan.temporary(shape, plain.dtype)

    def _blocked_filter(self, plain: Tensor, is_zeroed: bool) -> Tensor:
        plan, lanes = self._plan, BLOCK_BYTES // plain.dtype.size_bytes
        (filters, channels, *taps), edge = plain.shape, plan.product.cube.edge
        shape = ceil_div(channels, lanes) * prod(taps), ceil_div(filters, edge), edge, lanes
        blocked = plan.temporary(shape, plain.dtype)
        if is_zeroed:
            plan.launch("MemSet", [], [blocked])
        return blocked

    def _convert(self, source: Tensor, target: Tensor, format: str, to_blocked: bool) -> Tensor:
        self._plan.launch("TransData", [source], [target], format=format, to_blocked=to_blocked)
        return target


def _sizes(plan: Plan, image: Tensor, weight: Tensor, result: Tensor) -> dict[str, int]:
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
    plan.note("Adding a bias, and summing its gradient, are not timed.")
    return {
        "images": image.shape[0],
        "in_pixels": image.elements // image.shape[1],
        "out_pixels": result.elements // result.shape[1],
        "in_channels": weight.shape[1],
        "out_channels": weight.shape[0] // groups,
        "taps": prod(weight.shape[2:]),
        "groups": groups,
        "axes": max(2, image.ndim - 2),
    }
