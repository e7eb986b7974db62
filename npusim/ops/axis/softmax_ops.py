"""Softmax, log-softmax and their gradients."""

from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.axis.axes import axes_of, require_real
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out


def _launch(plan: Plan, kernel: str, dim: int, safe: bool = False, **inputs: Tensor) -> Tensor:
    first, *_ = inputs.values()
    for name, tensor in inputs.items():
        require_real(plan, name, tensor, floating=True)
        checks.require_shape(name, tensor, first.shape)
    (axis,) = axes_of(first, dim) or (0,)
    out, options = plan.output(first.shape, first.dtype), {"safe": True} if safe else {}
    plan.launch(kernel, [contiguous(plan, t) for t in inputs.values()], [out], dim=axis, **options)
    return out


@op_with_out("aclnnSoftmax", aten="_softmax")
def softmax(plan: Plan, self: Tensor, dim: int = -1) -> Tensor:
    return _launch(plan, "SoftmaxV2", dim, self=self)


@op_with_out("SafeSoftmax", aten="_safe_softmax")
def safe_softmax(plan: Plan, self: Tensor, dim: int = -1) -> Tensor:
    """Softmax that gives zeros, not NaN, for a row that is all -inf."""
    return _launch(plan, "SoftmaxV2", dim, safe=True, self=self)


@op_with_out("aclnnLogSoftmax", aten="_log_softmax")
def log_softmax(plan: Plan, self: Tensor, dim: int = -1) -> Tensor:
    return _launch(plan, "LogSoftmaxV2", dim, self=self)


@op_with_out("aclnnSoftmaxBackward", aten="_softmax_backward_data")
def softmax_backward(plan: Plan, grad_output: Tensor, output: Tensor, dim: int = -1) -> Tensor:
    return _launch(plan, "SoftmaxGrad", dim, grad_output=grad_output, output=output)


@op_with_out("aclnnLogSoftmaxBackward", aten="_log_softmax_backward_data")
def log_softmax_backward(plan: Plan, grad_output: Tensor, output: Tensor, dim: int = -1) -> Tensor:
    return _launch(plan, "LogSoftmaxGrad", dim, grad_output=grad_output, output=output)
