"""The copies and casts that a call launches around its own kernel."""

from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Any

from npusim.base.dtypes import DType
from npusim.base.tensor import Shape, Tensor, overlaps
from npusim.ops.call_plan import Plan


def move(plan: Plan, kernel: str, source: Tensor, target: Tensor) -> Tensor:
    plan.launch(kernel, [source], [target])
    return target


def contiguous(plan: Plan, tensor: Tensor, into: Tensor | None = None) -> Tensor:
    """The tensor itself, or a dense copy made by the kernels that describe its view.

    The last of those kernels writes `into`, if that is given.
    """
    if tensor.is_contiguous:
        return tensor

    def stage(kernel: str, view: Tensor, is_last: bool) -> Tensor:
        target = into.view(view.shape) if into and is_last else None
        return move(plan, kernel, view, target or plan.temporary(view.shape, view.dtype))

    axes = [a for a in range(tensor.ndim) if tensor.shape[a] > 1 and tensor.strides[a]]
    order = sorted(axes, key=lambda axis: -tensor.strides[axis])
    stored = tensor.permute(*order)
    nested = all(
        outer % inner == 0 and outer >= inner * n
        for (_, outer), (n, inner) in pairwise(zip(stored.shape, stored.strides, strict=True))
    )
    if not nested or min(tensor.strides) < 0:
        return stage("AsStrided", tensor, True)
    is_whole = stored.elements == tensor.elements
    if not stored.is_contiguous:
        kernel = "Slice" if stored.strides[-1] == 1 else "StridedSlice"
        stored = stage(kernel, stored, is_whole and order == axes)
    if order != axes:
        stored = stage("Transpose", stored.permute(*map(order.index, axes)), is_whole)
    dense = stored.view(tuple(n if a in axes else 1 for a, n in enumerate(tensor.shape)))
    return dense if is_whole else stage("BroadcastTo", dense.expand(tensor.shape), True)


def clashes(source: Tensor, target: Tensor) -> bool:
    """Whether writing `target` tile by tile could change `source` before it is read."""
    is_same = (source.address, source.dtype.size_bytes, source.shape, source.strides) == (
        target.address,
        target.dtype.size_bytes,
        target.shape,
        target.strides,
    )
    return not is_same and overlaps(source, target)


def memory_order(tensor: Tensor) -> Shape:
    """The axes, the farthest apart first. A dense tensor is contiguous once permuted so."""
    return tuple(sorted(range(tensor.ndim), key=lambda axis: -tensor.strides[axis]))


def as_dtype(plan: Plan, tensor: Tensor, dtype: DType) -> Tensor:
    """The tensor, contiguous and of `dtype`."""
    tensor = contiguous(plan, tensor)
    if tensor.dtype is dtype:
        return tensor
    return move(plan, "Cast", tensor, plan.temporary(tensor.shape, dtype))


def produce(
    plan: Plan,
    out: Tensor,
    dtype: DType,
    compute: Callable[[Tensor], object],
    spared: Sequence[Tensor] = (),
) -> Tensor:
    """Have `compute` write a contiguous result of `dtype`, and bring that into `out`.

    The tensors in `spared` keep their values until `compute` is done, even if `out` overlaps them.
    """
    direct = out.is_contiguous and out.dtype is dtype and not any(overlaps(out, t) for t in spared)
    result = out if direct else plan.temporary(out.shape, dtype)
    compute(result)
    return out if direct else copy_into(plan, result, out)


def copy_into(plan: Plan, source: Tensor, out: Tensor) -> Tensor:
    """Bring a contiguous tensor into the dtype and the layout of `out`."""
    if not out.is_contiguous:
        return move(plan, "ViewCopy", as_dtype(plan, source, out.dtype), out)
    if source.dtype is not out.dtype:
        move(plan, "Cast", source, out)
    elif source.address != out.address:
        move(plan, "TensorMove", source, out)
    return out


def launch_into(
    plan: Plan,
    kernel: str,
    inputs: Sequence[Tensor],
    out: Tensor,
    meaning: Any = None,
    **attributes: Hashable,
) -> Tensor:
    """As `produce`, for one kernel that gives the dtype of `out`."""
    return produce(
        plan, out, out.dtype, lambda y: plan.launch(kernel, inputs, [y], meaning, **attributes)
    )
