"""Reading and writing a tensor at indices."""

from collections.abc import Hashable, Sequence

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, axis_of
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.copy_ops import inplace_copy
from npusim.ops.movement import as_dtype, contiguous, launch_into, produce
from npusim.ops.registry import op

_VECTOR_GATHERED = dt.FLOAT16, dt.BFLOAT16, dt.FLOAT32, dt.INT32
_SCATTERS = "scatter_reduce.two scatter_reduce_.two " + " ".join(
    f"{name}.{form}"
    for name in ("scatter", "scatter_")
    for form in ("src", "value", "reduce", "value_reduce")
)


@op("aclnnEmbedding", aten="embedding")
def embedding(plan: Plan, weight: Tensor, indices: Tensor, out: Tensor | None = None) -> Tensor:
    checks.require_tensors(weight=weight, indices=indices)
    checks.require(weight.ndim == 2, f"weight has {weight.ndim} dimensions, but must have two")
    return gather_v2(plan, weight, 0, indices, out)


@op("aclnnIndexSelect", aten="index_select")
def index_select(
    plan: Plan, self: Tensor, dim: int, index: Tensor, out: Tensor | None = None
) -> Tensor:
    checks.require_tensors(index=index)
    checks.require(index.ndim <= 1, f"index has {index.ndim} dimensions, but must have one")
    return gather_v2(plan, self, dim, index if index.ndim else index.view((1,)), out)


@op("aclnnGatherV2")
def gather_v2(
    plan: Plan, self: Tensor, dim: int, index: Tensor, out: Tensor | None = None
) -> Tensor:
    """The axis `dim` gives way to the axes of `index`."""
    checks.require_tensors(self=self, index=index, out=out or self)
    cause = f"the indices are {index.dtype}; use int32 or int64"
    checks.require(index.dtype in (dt.INT32, dt.INT64), cause)
    axis = axis_of(dim, self.ndim)
    before, length, after = self.shape[:axis], self.shape[axis], self.shape[axis + 1 :]
    checks.require(length or not index.elements, f"axis {axis} is empty, so no index is valid")
    shape = (*before, *index.shape, *after)
    out = out or plan.output(shape, self.dtype)
    checks.require_shape("out", out, shape)
    checks.require(out.dtype is self.dtype, f"out is {out.dtype}, but the table is {self.dtype}")
    if not out.elements:
        return out
    inputs = [contiguous(plan, self), contiguous(plan, index)]
    return produce(
        plan, out, self.dtype, lambda y: plan.launch("GatherV2", inputs, [y], axis=axis), inputs
    )


@op("aclnnGather", aten="gather", results="out")
def gather(plan: Plan, self: Tensor, index: Tensor, out: Tensor, dim: int = -1) -> Tensor:
    """Without threads, the axis is first made the last."""
    checks.require_tensors(self=self, out=out)
    checks.require(self.elements, "self has no elements")
    self, index = contiguous(plan, self), _indices(plan, [index])
    checks.require(self.ndim == index.ndim, "self and index differ in rank")
    checks.require_shape("out", out, index.shape)
    axis = axis_of(dim, self.ndim)
    if plan.product.vector.register_based:
        return launch_into(plan, "GatherElements", [self, index], out, dim=axis)
    order = list(range(self.ndim))
    order[axis], order[-1] = order[-1], axis
    self, index = (contiguous(plan, tensor.permute(*order)) for tensor in (self, index))
    kernel = "GatherElements"
    if self.dtype in _VECTOR_GATHERED and self.shape[:-1] == index.shape[:-1]:
        kernel, index = "GatherElementsV2", as_dtype(plan, index, dt.INT32)
    if axis == self.ndim - 1:
        return launch_into(plan, kernel, [self, index], out, dim=-1)
    picked = plan.temporary(index.shape, self.dtype)
    plan.launch(kernel, [self, index], [picked], dim=-1)
    return inplace_copy(plan, out, picked.permute(*order))


@op("aclnnScatter", aten=_SCATTERS, results="out")
def scatter(
    plan: Plan,
    self: Tensor,
    index: Tensor,
    out: Tensor,
    src: Tensor | None = None,
    dim: int = -1,
    reduce: str = "",
) -> Tensor:
    """`out` may be `self`. Without `src`, one value goes everywhere."""
    checks.require_tensors(self=self, out=out, src=src or self)
    index, kernel = _indices(plan, [index]), "ScatterElements"
    is_plain = self.dtype.size_bytes <= 4 and reduce in ("", "add", "sum")
    if is_plain and not plan.product.vector.register_based:
        # Negative indices are wrapped in a pass of their own, timed as the cast that it includes.
        kernel, index = (
            "ScatterElementsV2",
            as_dtype(plan, as_dtype(plan, index, dt.INT64), dt.INT32),
        )
    return _update(
        plan, kernel, self, [index, src and contiguous(plan, src)], out, dim=dim, reduce=reduce
    )


@op("aclnnScatterAdd", aten="scatter_add scatter_add_", results="out")
def scatter_add(
    plan: Plan, self: Tensor, index: Tensor, src: Tensor, out: Tensor, dim: int = -1
) -> Tensor:
    return scatter(plan, self, index, out, src, dim, "add")


@op("aclnnIndexAdd", aten="index_add index_add_", results="out")
def index_add(
    plan: Plan, self: Tensor, index: Tensor, src: Tensor, out: Tensor, dim: int = 0
) -> Tensor:
    checks.require_tensors(self=self, src=src, out=out)
    index, kernel = _indices(plan, [index]), "InplaceIndexAdd"
    has_threads = plan.product.vector.register_based
    if self.dtype is dt.FLOAT32 and dim == 0 and not has_threads:
        kernel = "InplaceScatterAdd"
    elif self.dtype is dt.BFLOAT16 and not has_threads:
        plan.note("The sort of the indices is timed as a cast of them.")
        kernel, index = "InplaceIndexAddWithSorted", as_dtype(plan, index, dt.FLOAT32)
    return _update(plan, kernel, self, [index, contiguous(plan, src)], out, dim=dim)


@op("aclnnIndexCopy", aten="index_copy index_copy_", results="out")
def index_copy(plan: Plan, self: Tensor, index: Tensor, src: Tensor, out: Tensor) -> Tensor:
    checks.require_tensors(self=self, src=src, out=out)
    return _update(
        plan, "ScatterUpdate", self, [_indices(plan, [index]), contiguous(plan, src)], out
    )


@op("aclnnEmbeddingDenseBackward", aten="embedding_dense_backward", results="out")
def embedding_backward(plan: Plan, grad_output: Tensor, indices: Tensor, out: Tensor) -> Tensor:
    checks.require_tensors(grad_output=grad_output, out=out)
    inputs = [contiguous(plan, grad_output), _indices(plan, [indices])]
    plan.launch("ZerosLike", [], [out], lambda: 0)
    return launch_into(plan, "EmbeddingDenseGrad", inputs, out)


def segment_sum(plan: Plan, rows: Tensor, segments: Tensor, out: Tensor) -> None:
    """Without threads the library has no such kernel, and adds the rows to zeros by index."""
    plan.launch("ZerosLike", [], [out], lambda: 0)
    if plan.product.vector.register_based:
        plan.launch("UnsortedSegmentSum", [rows, segments], [out])
    else:
        index_add(plan, out, as_dtype(plan, segments, dt.INT64), rows, out)


def _update(
    plan: Plan,
    kernel: str,
    self: Tensor,
    operands: Sequence[Tensor | None],
    out: Tensor,
    **attributes: Hashable,
) -> Tensor:
    """Launch a kernel that works in place, on a copy of `self` unless that is `out`."""
    checks.require_shape("out", out, self.shape)
    checks.require(all(t.elements for t in (self, *operands) if t), "an operand has no elements")

    def compute(target: Tensor) -> None:
        if target != self:
            inplace_copy(plan, target, self)
        plan.launch(kernel, [target, *operands], [target], **attributes)

    return produce(plan, out, self.dtype, compute)


@op("aclnnIndex", aten="index.Tensor", results="out")
def index(plan: Plan, self: Tensor, indices: Sequence[Tensor | None], out: Tensor) -> Tensor:
    checks.require_tensors(self=self, out=out)
    return launch_into(plan, "Index", [contiguous(plan, self), _indices(plan, indices)], out)


@op("aclnnIndexPutImpl", aten="index_put_ _index_put_impl_", results="self")
def index_put(plan: Plan, self: Tensor, indices: Sequence[Tensor | None], values: Tensor) -> Tensor:
    checks.require_tensors(self=self, values=values)
    checks.require(self.is_contiguous, "self must be contiguous")
    plan.launch("IndexPutV2", [self, contiguous(plan, values), _indices(plan, indices)], [self])
    return self


def _indices(plan: Plan, given: Sequence[Tensor | None]) -> Tensor:
    """The largest of the index tensors, which the others broadcast to."""
    tensors = [tensor for tensor in given if isinstance(tensor, Tensor)]
    usable = all(t.dtype in (dt.INT32, dt.INT64) and t.elements for t in tensors)
    checks.require(tensors and usable, "the indices must be int32 or int64 tensors with elements")
    return contiguous(plan, max(tensors, key=lambda tensor: tensor.elements))
