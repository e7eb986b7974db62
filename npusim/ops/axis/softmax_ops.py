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


def _register_forward(name: str, aten: str, kernel: str, safe: bool = False) -> None:
    @op_with_out(name, aten=aten)
    def forward(plan: Plan, self: Tensor, dim: int = -1) -> Tensor:
        return _launch(plan, kernel, dim, safe, self=self)


def _register_backward(name: str, aten: str, kernel: str) -> None:
    @op_with_out(name, aten=aten)
    def backward(plan: Plan, grad_output: Tensor, output: Tensor, dim: int = -1) -> Tensor:
        return _launch(plan, kernel, dim, grad_output=grad_output, output=output)


_register_forward("aclnnSoftmax", "_softmax", "SoftmaxV2")
# Gives zeros, not NaN, for a row that is all -inf.
_register_forward("SafeSoftmax", "_safe_softmax", "SoftmaxV2", safe=True)
_register_forward("aclnnLogSoftmax", "_log_softmax", "LogSoftmaxV2")
_register_backward("aclnnSoftmaxBackward", "_softmax_backward_data", "SoftmaxGrad")
_register_backward("aclnnLogSoftmaxBackward", "_log_softmax_backward_data", "LogSoftmaxGrad")
