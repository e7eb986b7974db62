"""The negative log-likelihood, its gradient and the cross entropy. They give timing alone."""

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.axis.axes import require_real
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, contiguous, launch_into, produce
from npusim.ops.registry import op


@op("aclnnNLLLoss", aten="nll_loss_forward nll_loss2d_forward", results="out")
def nll_loss(
    plan: Plan, self: Tensor, target: Tensor, out: Tensor, weight: Tensor | None = None
) -> Tensor:
    """The classes are the second axis of `self`, or its only one."""
    require_real(plan, "self", self, floating=True)
    checks.require_tensors(target=target, out=out)
    checks.require(self.ndim and self.elements and target.elements, "there is nothing to pick")
    axis, in_registers = min(1, self.ndim - 1), plan.product.vector.register_based
    fits = target.elements * self.shape[axis] == self.elements
    checks.require(fits, "target must have one element for each row of classes")
    if weight is None:
        plan.launch("OnesLike", [], [weight := plan.temporary((self.shape[axis],), self.dtype)])
    # Without registers the kernel has no float16.
    dtype = dt.FLOAT32 if self.dtype is dt.FLOAT16 and not in_registers else self.dtype
    x, weight = as_dtype(plan, self, dtype), as_dtype(plan, weight, dtype)
    if not in_registers:
        x = contiguous(plan, x.permute(*(a for a in range(x.ndim) if a != axis), axis))
    inputs = [x, contiguous(plan, target)]
    clears = out.elements != target.elements and not in_registers
    return produce(plan, out, dtype, lambda y: plan.launch("NLLLoss", inputs, [y], clears=clears))


@op("aclnnNLLLossBackward", aten="nll_loss_backward", results="grad_input")
def nll_loss_backward(plan: Plan, grad_input: Tensor) -> Tensor:
    require_real(plan, "grad_input", grad_input, floating=True)
    return launch_into(plan, "NLLLossGrad", [], grad_input)


def cross_entropy(plan: Plan, x: Tensor, target: Tensor, out: Tensor) -> Tensor:
    """As PyTorch composes it."""
    logs = plan.temporary(x.shape, x.dtype)
    plan.launch("LogSoftmaxV2", [x], [logs], dim=min(1, x.ndim - 1))
    return nll_loss(plan, logs, target, out)
