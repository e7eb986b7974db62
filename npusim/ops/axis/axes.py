"""What the ops along an axis share: their checks, and merging the reduced axes into one."""

from collections.abc import Hashable, Sequence
from math import prod

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Number, Tensor
from npusim.kernels.partition import as_rows
from npusim.ops import checks
from npusim.ops.aclnn.dtype_rules import require_dtype
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype

# None and the empty list both mean every axis.
Dims = int | Sequence[int] | None


def require_real(plan: Plan, name: str, tensor: Tensor, floating: bool = False) -> None:
    checks.require_tensors(**{name: tensor})
    dtype = tensor.dtype
    require_dtype(plan.product, name, dtype)
    checks.require(dtype.kind != "complex", f"{name} is {dtype}; use a real dtype")
    if floating:
        checks.require(dtype.kind == "float", f"{name} is {dtype}; use a floating-point dtype")
    if dtype is dt.FLOAT64:
        plan.note("float64 is timed on the vector cores, though a chip leaves it to the AI CPU.")


def axes_of(tensor: Tensor, dims: Dims) -> tuple[int, ...]:
    """The axes, counted from the front and in order. A scalar takes 0 or -1, and has none."""
    given = [dims] if isinstance(dims, int) else list(dims or range(tensor.ndim))
    rank = max(1, tensor.ndim)
    for dim in given:
        checks.require(-rank <= dim < rank, f"dim is {dim}, but must be in [{-rank}, {rank - 1}]")
    axes = sorted({dim % rank for dim in given})
    checks.require(len(axes) == len(given), f"dim names an axis twice: {given}")
    return tuple(axes[: tensor.ndim])


def length_of(tensor: Tensor, axes: Sequence[int]) -> int:
    return prod(tensor.shape[axis] for axis in axes)


def reduced(
    plan: Plan, tensor: Tensor, axes: Sequence[int], keepdim: bool, dtype: DType | None = None
) -> Tensor:
    """A new tensor for the result of a reduction."""
    shape = [1 if a in axes else n for a, n in enumerate(tensor.shape) if keepdim or a not in axes]
    return plan.output(shape, dtype or tensor.dtype)


def reduce_into(
    plan: Plan,
    kernel: str,
    tensor: Tensor,
    axes: Sequence[int],
    results: Sequence[Tensor],
    empty: Number | None,
    dtype: DType | None = None,
    **attributes: Hashable,
) -> None:
    """Reduce the tensor, as `dtype`. Rows of no elements give `empty`, or are refused."""
    if not length_of(tensor, axes):
        checks.require(empty is not None, "self has no elements along dim, so there is no result")
        for result in results:
            fill(plan, result, empty or 0)
        return
    long = [axis for axis in axes if tensor.shape[axis] > 1]
    first, end = (long[0], long[-1] + 1) if long else (tensor.ndim, tensor.ndim)
    if prod(tensor.shape[first:end]) != length_of(tensor, axes):
        plan.note("Axes that are not adjacent are first brought together by a transposition.")
        others = [axis for axis in range(tensor.ndim) if axis not in long]
        tensor, first, end = tensor.permute(*others, *long), len(others), tensor.ndim
    rows = as_rows(as_dtype(plan, tensor, dtype or tensor.dtype), first, end)
    plan.launch(kernel, [rows], results, **attributes)


def fill(plan: Plan, tensor: Tensor, value: Number) -> None:
    plan.launch("Fill", [], [tensor], lambda: value)
