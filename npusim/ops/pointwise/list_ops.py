"""The foreach ops that are no form of an elementwise kernel: zero, copy and norm."""

from collections.abc import Sequence

import numpy as np

from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.aclnn.foreach import launch_lists
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous
from npusim.ops.pointwise.lists import check_lists
from npusim.ops.registry import op

_NORMS_PER_LAUNCH = 24


@op("aclnnForeachZeroInplace", aten="_foreach_zero_")
def zero(plan: Plan, self: Sequence[Tensor]) -> Sequence[Tensor]:
    if check_lists(plan, {"self": self}, "self"):
        launch_lists(plan, "ForeachZero", [self], self, [np.zeros_like] * len(self))
    return self


@op("aclnnForeachCopy", aten="_foreach_copy_")
def copy(plan: Plan, self: Sequence[Tensor], src: Sequence[Tensor]) -> Sequence[Tensor]:
    if check_lists(plan, {"self": self, "src": src}, "self"):
        launch_lists(plan, "ForeachCopy", [src], self, [np.copy] * len(self))
    return self


@op("aclnnForeachNorm", aten="_foreach_norm.Scalar", results="out")
def norm(
    plan: Plan, self: Sequence[Tensor], out: Sequence[Tensor], ord: float = 2
) -> Sequence[Tensor]:
    """Timing alone."""
    check_lists(plan, {"self": self}, "self")
    checks.require(ord in (1, 2), f"ord is {ord}; the kernel takes 1 or 2")
    tensors = [contiguous(plan, tensor) for tensor in self if tensor.elements]
    for start in range(0, len(tensors), _NORMS_PER_LAUNCH):
        plan.launch("ForeachNorm", tensors[start : start + _NORMS_PER_LAUNCH], [])
    return out
