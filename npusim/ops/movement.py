"""Kernels that move or convert a tensor: what a call launches around its own kernel."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Shape, Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise, on_aicpu
from npusim.kernels.layout.transpose import transpose
from npusim.ops.checks import require
from npusim.product import Product


def move(plan: Plan, kernel: str, source: Tensor, target: Tensor) -> Tensor:
    """One kernel that copies between any two layouts of one dtype."""
    if kernel == "Transpose":
        transpose(plan, source, target)
    else:
        elementwise(plan, Formula(kernel, lambda tile: tile), [source], [target])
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


def axis_of(dim: int, ndim: int) -> int:
    """An axis from 0 up, given one that may count from the end."""
    require(-ndim <= dim < ndim, f"dim is {dim}, but there are {ndim} dimensions")
    return dim % ndim


def overlaps(a: Tensor, b: Tensor) -> bool:
    """Whether the address ranges meet; the elements may still interleave."""
    (a_low, a_high), (b_low, b_high) = a.span, b.span
    return a_low < b_high and b_low < a_high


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


def _casts_on_aicpu(product: Product, source: DType, target: DType) -> bool:
    pair, library = (source, target), product.library
    is_wide = source in product.aicpu.dtypes or target in product.aicpu.dtypes
    return pair in library.aicpu_casts or (is_wide and pair not in library.core_casts)


def cast_into(plan: Plan, source: Tensor, target: Tensor) -> None:
    def convert(tile: Array) -> Array:
        if target.dtype is dt.BOOL:
            return tile.astype(bool)
        if target.dtype.kind != "complex":
            tile = tile.real
        # ml_dtypes has no direct casts among its own types.
        return dt.widened(tile)

    on_cpu = _casts_on_aicpu(plan.product, source.dtype, target.dtype)
    (on_aicpu if on_cpu else elementwise)(plan, Formula("Cast", convert), [source], [target])


def as_dtype(plan: Plan, tensor: Tensor, dtype: DType) -> Tensor:
    """The tensor, contiguous and of `dtype`."""
    tensor = contiguous(plan, tensor)
    if tensor.dtype is dtype:
        return tensor
    result = plan.temporary(tensor.shape, dtype)
    cast_into(plan, tensor, result)
    return result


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
        cast_into(plan, source, out)
    elif source.address != out.address:
        move(plan, "TensorMove", source, out)
    return out
