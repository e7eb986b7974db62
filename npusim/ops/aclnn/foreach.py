"""aclnnForeachAddcdivScalar: `x1 + scalar * (x2 / x3)` over lists of tensors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.errors import InputError
from npusim.base.tensor import Number, Scalar, Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import clashes, contiguous, copy_into
from npusim.ops.promotion import CORE_FLOATS, converted
from npusim.ops.registry import op

MAX_TENSORS = 256
_KERNEL = "ForeachAddcdivScalar"


@op("aclnnForeachAddcdivScalar", aten="_foreach_addcdiv.Scalar")
def foreach_addcdiv_scalar(
    plan: Plan,
    x1: Sequence[Tensor],
    x2: Sequence[Tensor],
    x3: Sequence[Tensor],
    scalar: Tensor | Scalar | Number,
    out: Sequence[Tensor] | None = None,
) -> list[Tensor]:
    name = plan.product.name
    cause = f"{name} has no {_KERNEL}; use an A2, A3 or 950"
    checks.require("Foreach" in plan.product.library.kernels, cause)
    _check_lists({"x1": x1, "x2": x2, "x3": x3, "out": x1 if out is None else out})
    if not x1:
        return []
    scalar_dtype = _checked_scalar(scalar, x1[0].dtype)
    results = [plan.output(t.shape, t.dtype) for t in x1] if out is None else list(out)
    if len(x1) > MAX_TENSORS:
        cause = f"a list holds {len(x1)} tensors, and the most is {MAX_TENSORS}"
        checks.require(not plan.product.library.checks_ranges, cause, checks.INNER_NULLPTR)
        plan.warn(f"{cause}: {name} leaves the other outputs unwritten")

    inputs, written = [x[:MAX_TENSORS] for x in (x1, x2, x3)], results[:MAX_TENSORS]
    if isinstance(scalar, Tensor):
        launch_lists(plan, _KERNEL, inputs, written, [_addcdiv] * len(written), scalar)
    else:
        scale = widened(converted(scalar, scalar_dtype))
        meanings = [lambda a, b, c: _addcdiv(a, b, c, scale)] * len(written)
        launch_lists(plan, _KERNEL, inputs, written, meanings)
    return results


def launch_lists(
    plan: Plan,
    kernel: str,
    inputs: Sequence[Sequence[Tensor]],
    outputs: Sequence[Tensor],
    meanings: Sequence[Callable[..., Any]],
    *scalars: Tensor,
) -> None:
    """Launch a Foreach kernel, copying any tensor of the lists that is not contiguous."""
    members = [(*scalars, *member) for member in zip(*inputs, outputs, strict=True)]
    for run in _independent_runs(members):
        flat = [contiguous(plan, tensor) for tensors in inputs for tensor in tensors[run]]
        dense = [
            out
            if out.is_contiguous and not any(clashes(tensor, out) for tensor in read)
            else plan.temporary(out.shape, out.dtype)
            for *read, out in members[run]
        ]
        plan.launch(kernel, [*flat, *scalars], dense, meanings[run], lists=len(inputs))
        for source, target in zip(dense, outputs[run], strict=True):
            copy_into(plan, source, target)


def _independent_runs(members: Sequence[Sequence[Tensor]]) -> Iterator[slice]:
    """Cut the lists so that, within a run, no member touches what another writes: its last tensor.

    Cores work on a launch's members at once, but the result must be that of one after another.
    """
    low, high = np.array([[t.span if t.elements else (0, 0) for t in m] for m in members]).T
    meets = ((low[..., None] < high[-1]) & (low[-1] < high[..., None])).any(axis=0)
    start = 0
    for index in np.flatnonzero(np.tril(meets | meets.T, -1).any(axis=1)).tolist():
        if meets[index, start:index].any() or meets[start:index, index].any():
            yield slice(start, index)
            start = index
    yield slice(start, None)


def _addcdiv(x1: Array, x2: Array, x3: Array, scale: Array) -> Any:
    return x1 + scale * (x2 / x3)


def _check_lists(lists: dict[str, Sequence[Tensor]]) -> None:
    for name, tensors in lists.items():
        if not isinstance(tensors, list | tuple) or not all(isinstance(t, Tensor) for t in tensors):
            raise InputError(f"{name} must be a list of tensors")
    x1 = lists["x1"]
    if x1:
        cause = f"x1[0] is {x1[0].dtype}; use float32, float16 or bfloat16"
        checks.require(x1[0].dtype in CORE_FLOATS, cause)
    for name, tensors in lists.items():
        checks.require(len(tensors) == len(x1), f"{name} has {len(tensors)} tensors, x1 {len(x1)}")
        for index, tensor in enumerate(tensors):
            place = f"{name}[{index}]"
            cause = f"{place} is {tensor.dtype}, but x1[0] is {x1[0].dtype}; use one dtype"
            checks.require(tensor.dtype is x1[0].dtype, cause)
            cause = f"{place} has {tensor.ndim} dimensions; the most is {checks.MAX_RANK}"
            checks.require(tensor.ndim <= checks.MAX_RANK, cause)
            checks.require_shape(place, tensor, x1[index].shape)


def _checked_scalar(scalar: Tensor | Scalar | Number, dtype: DType) -> DType:
    """The dtype that the kernel holds the scalar in. A plain number is converted to it."""
    wanted = dt.FLOAT16 if dtype is dt.FLOAT16 else dt.FLOAT32
    if not isinstance(scalar, Tensor | Scalar):
        checks.require_cast("scalar", Scalar.of(scalar).dtype, "the dtype of the lists", dtype)
        return wanted
    cause = f"scalar is {scalar.dtype}; for {dtype} lists it must be {wanted}"
    checks.require(scalar.dtype in (wanted, dt.FLOAT64), cause)
    if isinstance(scalar, Tensor):
        checks.require(scalar.dtype is wanted, cause, checks.INNER_NULLPTR)
        cause = f"scalar has {scalar.elements} elements, but must have one"
        checks.require(scalar.elements == 1, cause, checks.INNER_NULLPTR)
    return wanted
