"""Sorting and running totals along an axis. They give timing alone."""

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, axis_of
from npusim.ops import checks
from npusim.ops.axis.axes import require_real
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, contiguous, copy_into, produce
from npusim.ops.registry import op


def along_axis(
    plan: Plan, kernel: str, x: Tensor, dim: int, values: Tensor, indices: Tensor
) -> tuple[Tensor, Tensor]:
    """The whole call of a kernel that gives values and their indices.

    A sort works along the last axis, and a scan without registers along the first, so `dim` is
    swapped with that. Only a sort with registers, and the AI CPU, write their indices as int64.
    """
    require_real(plan, "self", x)
    checks.require_tensors(values=values, indices=indices)
    checks.require(x.ndim == values.ndim, "self and the values differ in rank")
    checks.require_shape("indices", indices, values.shape)
    axis, in_registers = axis_of(dim, max(1, x.ndim)), plan.product.vector.register_based
    if not values.elements:
        return values, indices
    checks.require(x.elements, "self has no elements")
    is_scan, order = kernel.startswith("Cum"), list(range(x.ndim))
    place = (axis if in_registers else 0) if is_scan else max(0, x.ndim - 1)
    if place != axis:
        order[axis], order[place] = place, axis
    is_narrow = (is_scan or not in_registers) and plan.product.runs_on_core(kernel, x.dtype)
    targets = [t.permute(*order) for t in (values, indices)]
    found = [
        t if t.is_contiguous and t.dtype is dtype else plan.temporary(t.shape, dtype)
        for t, dtype in zip(targets, (x.dtype, dt.INT32 if is_narrow else dt.INT64), strict=True)
    ]
    source = contiguous(plan, x.permute(*order))
    plan.launch(kernel, [source], found, **({"dim": place} if is_scan else {}))
    for result, out in zip(found, (values, indices), strict=True):
        is_direct = out.is_contiguous and out.dtype is result.dtype
        copy_into(plan, contiguous(plan, result.permute(*order), out if is_direct else None), out)
    return values, indices


def _register_indexed(name: str, aten: str, kernel: str) -> None:
    @op(name, aten=aten, results="values indices")
    def planner(
        plan: Plan, self: Tensor, values: Tensor, indices: Tensor, dim: int = -1
    ) -> tuple[Tensor, Tensor]:
        return along_axis(plan, kernel, self, dim, values, indices)


def _register_total(kernel: str) -> None:
    @op(
        f"aclnn{kernel}",
        aten=f"{kernel.lower()} {kernel.lower()}_ {kernel.lower()}.out",
        results="out",
    )
    def planner(plan: Plan, self: Tensor, out: Tensor, dim: int = -1) -> Tensor:
        require_real(plan, "self", self)
        require_real(plan, "out", out)
        checks.require_shape("out", out, self.shape)
        axis, x = axis_of(dim, max(1, self.ndim)), as_dtype(plan, self, out.dtype)
        return produce(plan, out, out.dtype, lambda y: plan.launch(kernel, [x], [y], dim=axis))


_register_indexed("aclnnTopk", "topk topk.values", "TopKV2")
_register_indexed("aclnnSort", "sort sort.stable sort.values sort.values_stable", "Sort")
_register_indexed("aclnnCummin", "cummin", "Cummin")
_register_indexed("aclnnCummax", "cummax", "Cummax")
_register_total("Cumsum")
_register_total("Cumprod")
