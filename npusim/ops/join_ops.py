"""Concatenation, stacking and padding."""

from collections.abc import Sequence
from math import prod

from npusim.base.errors import InputError
from npusim.base.tensor import Number, Scalar, Tensor, axis_of, overlaps
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, contiguous, copy_into, produce
from npusim.ops.promotion import converted, promote
from npusim.ops.registry import op


@op("aclnnCat", aten="cat")
def cat(plan: Plan, tensors: Sequence[Tensor], dim: int = 0, out: Tensor | None = None) -> Tensor:
    _require_list(tensors)
    return _join(plan, "ConcatD", tensors, dim, out)


@op("aclnnStack", aten="stack")
def stack(plan: Plan, tensors: Sequence[Tensor], dim: int = 0, out: Tensor | None = None) -> Tensor:
    _require_list(tensors)
    shape = tensors[0].shape
    axis = axis_of(dim, len(shape) + 1)
    for index, tensor in enumerate(tensors):
        checks.require_shape(f"tensors[{index}]", tensor, shape)
    raised = (*shape[:axis], 1, *shape[axis:])
    views = [t.view(raised, (*t.strides[:axis], 1, *t.strides[axis:])) for t in tensors]
    return _join(plan, "Pack", views, axis, out)


def _require_list(tensors: Sequence[Tensor]) -> None:
    is_list = type(tensors) in (list, tuple) and all(isinstance(t, Tensor) for t in tensors)
    if not is_list or not tensors:
        raise InputError("tensors must be a list of one or more tensors")


def _join(
    plan: Plan, kernel: str, tensors: Sequence[Tensor], dim: int, out: Tensor | None
) -> Tensor:
    dtype = tensors[0].dtype
    for tensor in tensors:
        promoted = promote(dtype, tensor.dtype)
        checks.require(promoted, f"{dtype} and {tensor.dtype} have no common dtype")
        dtype = promoted or dtype
    # As in PyTorch, a tensor of shape [0] joins any other.
    kept = {n: t for n, t in enumerate(tensors) if t.shape != (0,)} or {0: tensors[0]}
    model = next(iter(kept.values())).shape
    axis = axis_of(dim, len(model))
    before, after = model[:axis], model[axis + 1 :]
    for index, tensor in kept.items():
        length = tensor.shape[axis] if tensor.ndim == len(model) else model[axis]
        checks.require_shape(f"tensors[{index}]", tensor, (*before, length, *after))
    shape = (*before, sum(tensor.shape[axis] for tensor in kept.values()), *after)
    out = out or plan.output(shape, dtype)
    checks.require_tensors(out=out)
    checks.require_shape("out", out, shape)
    checks.require_cast("the result", dtype, "the output", out.dtype)
    if not out.elements:
        return out
    rows = prod(before)
    sources = [as_dtype(plan, tensor, dtype) for tensor in kept.values() if tensor.elements]
    if len(sources) == 1 and not overlaps(sources[0], out):
        return copy_into(plan, sources[0], out)

    def compute(result: Tensor) -> None:
        *matrices, whole = (t.view((rows, t.elements // rows)) for t in (*sources, result))
        plan.launch(kernel, matrices, [whole])

    return produce(plan, out, dtype, compute, sources)


@op("aclnnConstantPadNd", aten="constant_pad_nd")
def constant_pad(
    plan: Plan,
    self: Tensor,
    pad: Sequence[int],
    value: Scalar | Number = 0,
    out: Tensor | None = None,
) -> Tensor:
    """`pad` has the counts before and after each axis, the last axis first. Negative ones cut."""
    checks.require_tensors(self=self, out=out or self)
    cause = f"pad has {len(pad)} numbers; give two for each of up to {self.ndim} axes"
    checks.require(len(pad) % 2 == 0 and len(pad) <= 2 * self.ndim, cause)
    ahead, shape, source = [0] * self.ndim, list(self.shape), self
    for axis, before, after in zip(range(self.ndim)[::-1], pad[::2], pad[1::2], strict=False):
        length = shape[axis] + min(before, 0) + min(after, 0)
        checks.require(length >= 0, f"pad cuts more than the {shape[axis]} of axis {axis}")
        source = source.narrow(axis, max(-before, 0), length)
        ahead[axis] = max(before, 0)
        shape[axis] += before + after
    out = out or plan.output(shape, self.dtype)
    checks.require_shape("out", out, tuple(shape))
    checks.require(out.dtype is self.dtype, f"out is {out.dtype}, but self is {self.dtype}")
    element, source = converted(Scalar.of(value), self.dtype), contiguous(plan, source)

    def compute(result: Tensor) -> None:
        plan.launch("PadV3", [source], [result], lambda: element, before=tuple(ahead))

    return produce(plan, out, self.dtype, compute, [source])
