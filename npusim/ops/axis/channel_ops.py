"""Group norm and batch norm. They give timing alone."""

from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.axis.axes import require_real
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous, launch_into, memory_order
from npusim.ops.registry import op

_BATCH_NORMS = "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training"


def _normalise(plan: Plan, kernel: str, x: Tensor, out: Tensor, **attributes: int) -> Tensor:
    require_real(plan, "input", x, floating=True)
    checks.require_tensors(out=out)
    checks.require_shape("out", out, x.shape)
    if x.strides == out.strides and x.permute(*memory_order(x)).is_contiguous:
        plan.launch(kernel, [x.view(x.shape)], [out.view(x.shape)], **attributes)
        return out
    return launch_into(plan, kernel, [contiguous(plan, x)], out, **attributes)


@op("aclnnGroupNorm", aten="native_group_norm", results="out")
def group_norm(
    plan: Plan,
    input: Tensor,
    out: Tensor,
    group: int = 1,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """The dtypes of `weight` and `bias` are checked; reading them is not timed."""
    return _normalise(plan, "GroupNorm", input, out, num_groups=group)


@op("aclnnBatchNorm", aten=_BATCH_NORMS, results="out")
def batch_norm(plan: Plan, input: Tensor, out: Tensor, training: bool = False) -> Tensor:
    return _normalise(plan, "BatchNormV3" if training else "BNInfer", input, out)
