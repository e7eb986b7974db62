"""Reading and writing a tensor at indices."""

from collections.abc import Sequence

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, axis_of
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous, launch_into, produce
from npusim.ops.registry import op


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
def gather(plan: Plan, self: Tensor, index: Tensor, out: Tensor) -> Tensor:
    checks.require_tensors(self=self, out=out)
    checks.require(self.elements, "self has no elements")
    return launch_into(
        plan, "GatherElementsV2", [contiguous(plan, self), _indices(plan, [index])], out
    )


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
