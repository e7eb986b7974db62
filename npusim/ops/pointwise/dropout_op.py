"""Dropout and its gradient. It gives timing alone."""

from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous, launch_into
from npusim.ops.registry import op


@op("aclnnDropoutDoMask", aten="native_dropout native_dropout_backward", results="out")
def drop_out(
    plan: Plan, out: Tensor, input: Tensor | None = None, grad_output: Tensor | None = None
) -> Tensor:
    """Give `input`, or `grad_output` for the gradient."""
    source = input or grad_output or out
    checks.require_tensors(input=source, out=out)
    checks.require_shape("out", out, source.shape)
    plan.values = "host"
    plan.note("Drawing the mask is not timed; an A2 does it on a second stream.")
    return launch_into(plan, "DropOutDoMask", [contiguous(plan, source)], out)
