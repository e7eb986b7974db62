"""Rows that are one kernel in a profile, but a call of several in a benchmark table."""

from math import inf

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.frontends.profile.placing import Placed, reads
from npusim.ops.axis.loss_ops import cross_entropy
from npusim.ops.axis.order_ops import along_axis
from npusim.ops.movement import as_dtype


@reads("TopKV2", "Sort", "Cummin", "Cummax")
def _indexed(placed: Placed) -> None:
    x, dim = placed.input(0), placed.attribute(int, "dim", "axis")
    if placed.row.cache is not None:
        outputs = placed.output(0), placed.output(1)
        along_axis(placed.plan, placed.kernel, x, -1 if dim is None else dim, *outputs)
    elif placed.kernel.startswith("Cum"):
        # Without registers the call has put the axis first.
        is_first = dim is None and not placed.plan.product.vector.register_based
        placed.launch([x], dim=0 if is_first else dim)
    else:
        placed.launch([x])


@reads("CrossEntropyLoss")
def _cross_entropy(placed: Placed) -> None:
    x, target = placed.input(0, 1), placed.input(1)
    if placed.row.cache is None:
        placed.launch([x, target])
    else:
        cross_entropy(placed.plan, x, target, placed.output())


@reads("MaskedScale")
def _masked_scale(placed: Placed) -> None:
    x, mask, plan = placed.input(0), placed.input(1), placed.plan
    if placed.row.cache is None:
        placed.launch([x, mask])
        return
    masked = plan.temporary(x.shape, x.dtype)
    plan.launch("Mul", [x, as_dtype(plan, mask, x.dtype)], [masked])
    plan.launch("Mul", [masked], [placed.output()])


@reads("ForeachNorm")
def _foreach_norm(placed: Placed) -> None:
    """The list kernel has orders 1 and 2; for any other, each tensor is reduced alone."""
    tensors = [t for t in placed.inputs if t and t.shape]
    require(tensors, "no input is recorded")
    order, plan = placed.attribute(float, "scalar"), placed.plan
    if order in (None, 1, 2):
        placed.launch(tensors)
        return
    for x in tensors:
        # Beyond these orders the powers are summed in float32, and the root is a kernel apart.
        is_direct = order in (0, 3, inf, -inf)
        rows = as_dtype(plan, x, x.dtype if is_direct else dt.FLOAT32).view((1, x.elements, 1))
        plan.launch("LpNormV2", [rows], [norm := plan.temporary((1,), rows.dtype)], order=order)
        if not is_direct:
            plan.launch("Pow", [norm], [norm])
            as_dtype(plan, norm, x.dtype)


@reads("Exp")
def _exp(placed: Placed) -> None:
    """A row with a base is the composed base ** (scale * x + shift), and not the plain kernel."""
    x = placed.input(0)
    out = placed.output() if any(placed.outputs) else x
    kernel = "AutomaticBufferFusionOp" if "base" in placed.row.attrs else "Exp"
    placed.plan.launch(kernel, [x], [out])
