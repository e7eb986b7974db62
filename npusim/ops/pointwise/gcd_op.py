"""The greatest common divisor. It gives timing alone."""

from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, launch_into
from npusim.ops.registry import op


@op("aclnnGcd", aten="gcd gcd_ gcd.out", results="out")
def gcd(plan: Plan, self: Tensor, other: Tensor, out: Tensor) -> Tensor:
    checks.require_tensors(self=self, other=other, out=out)
    checks.require(out.dtype.kind == "int", f"out is {out.dtype}; use an integer dtype")
    checks.require_shape("out", out, checks.broadcast_shape(self, other))
    return launch_into(plan, "Gcd", [as_dtype(plan, t, out.dtype) for t in (self, other)], out)
