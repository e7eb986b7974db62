"""Max and average pooling and their gradients. They give timing alone."""

from collections.abc import Sequence
from math import prod

from npusim.base.tensor import Tensor
from npusim.kernels.spec import all_kernels
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous, memory_order
from npusim.ops.registry import op


@op("Pool")
def pool(
    plan: Plan,
    kernel: str,
    image: Tensor,
    pooled: Tensor,
    taps: int,
    positions: Tensor | None = None,
    backward: bool = False,
) -> Tensor:
    """Any pooling kernel, by its profiler type. With `backward`, the image is what is written."""
    known = all_kernels().get(kernel)
    if not (known and "Pool" in known.name and ("Grad" in known.name) == backward):
        kernel = ("MaxPool" if "Max" in kernel else "AvgPool") + "Grad" * backward
    if kernel == "AdaptiveAvgPool3d":
        plan.launch(kernel, [image], [pooled])
    elif backward:
        plan.launch(kernel, [pooled, positions], [image], taps=taps)
    else:
        plan.launch(kernel, [image], [pooled, positions], taps=taps)
    return image if backward else pooled


def _register(name: str, aten: str, forward: str, backward: str, axes: int) -> None:
    def planner(
        plan: Plan,
        self: Tensor,
        out: Tensor,
        indices: Tensor | None = None,
        kernel_size: Sequence[int] = (),
    ) -> Tensor:
        checks.require_tensors(self=self, out=out)
        pool(plan, forward, *_stored(plan, self, out), _taps(kernel_size, axes), indices)
        return out

    def gradient(
        plan: Plan,
        grad_output: Tensor,
        grad_input: Tensor,
        indices: Tensor | None = None,
        kernel_size: Sequence[int] = (),
    ) -> Tensor:
        checks.require_tensors(grad_output=grad_output, grad_input=grad_input)
        pooled, image = _stored(plan, grad_output, grad_input)
        pool(plan, backward, image, pooled, _taps(kernel_size, axes), indices, backward=True)
        return grad_input

    if forward:
        op(f"aclnn{name}", aten, results="out indices")(planner)
    op(f"aclnn{name}Backward", f"{aten}_backward", results="grad_input")(gradient)


def _taps(window: Sequence[int], axes: int) -> int:
    """One length stands for all the axes; with none, the kernel works it out from the shapes."""
    return prod(window) ** (axes if len(window) == 1 else 1) if window else 0


def _stored(plan: Plan, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Both dense, with their axes in the order that `target` has in memory."""
    checks.require(source.ndim == target.ndim, "the input and the output differ in rank")
    order = sorted(range(target.ndim)) if target.is_contiguous else memory_order(target)
    return contiguous(plan, source.permute(*order)), target.permute(*order)


# fmt: off
_register("MaxPool2dWithIndices", "max_pool2d_with_indices",
          "MaxPoolWithArgmaxV1", "MaxPoolGradWithArgmaxV1", 2)
_register("MaxPool3dWithArgmax", "max_pool3d_with_indices",
          "MaxPool3DWithArgmaxV2", "MaxPool3DGradWithArgmax", 3)
_register("AvgPool2d", "avg_pool2d", "AvgPoolV2", "AvgPoolV2Grad", 2)
_register("AvgPool3d", "avg_pool3d", "AvgPool3D", "AvgPool3DGrad", 3)
_register("AdaptiveAvgPool2d", "_adaptive_avg_pool2d", "", "AdaptiveAvgPool3dGrad", 2)
_register("AdaptiveAvgPool3d", "_adaptive_avg_pool3d", "", "AdaptiveAvgPool3dGrad", 3)
_register("AdaptiveMaxPool2d", "adaptive_max_pool2d",
          "AdaptiveMaxPool3d", "MaxPool3DGradWithArgmax", 2)
_register("AdaptiveMaxPool3d", "adaptive_max_pool3d",
          "AdaptiveMaxPool3d", "MaxPool3DGradWithArgmax", 3)
# fmt: on
