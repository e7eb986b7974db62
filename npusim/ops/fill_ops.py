"""Tensors made from a value or from each element's place: fills, ranges and triangles."""

import math

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType, dtype_of
from npusim.base.tensor import Number, Scalar, Tensor, ceil_div
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import clashes, contiguous, launch_into, memory_order, produce
from npusim.ops.promotion import converted
from npusim.ops.registry import op


@op("aclnnInplaceFillScalar", aten="fill_.Scalar fill_.Tensor")
def fill(plan: Plan, self: Tensor, value: Scalar | Number) -> Tensor:
    return _fill(plan, "Fill", self, Scalar.of(value))


@op("aclnnInplaceZero", aten="zero_")
def zero(plan: Plan, self: Tensor) -> Tensor:
    return _fill(plan, "ZerosLike", self, 0)


@op("aclnnInplaceOne")
def one(plan: Plan, self: Tensor) -> Tensor:
    return _fill(plan, "OnesLike", self, 1)


def _fill(plan: Plan, kernel: str, self: Tensor, value: Scalar | Number) -> Tensor:
    checks.require_tensors(self=self)
    element = converted(value, self.dtype)
    launch_into(plan, kernel, [], self.permute(*memory_order(self)), lambda: element)
    return self


@op("aclnnArange", aten="arange arange.start arange.start_step")
def arange(
    plan: Plan,
    start: float,
    end: float,
    step: float = 1,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    bounds = [Scalar.of(bound).value.real for bound in (start, end, step)]
    start, end, step = bounds
    checks.require(all(map(math.isfinite, bounds)), "start, end and step must be finite")
    cause = f"a step of {step} does not lead from {start} to {end}"
    checks.require(step and (end - start) * step >= 0, cause)
    is_whole = all(isinstance(bound, int) for bound in bounds)
    count = ceil_div(int(end - start), int(step)) if is_whole else math.ceil((end - start) / step)
    out = out or plan.output((count,), dtype_of(dtype or (dt.INT64 if is_whole else dt.FLOAT32)))
    checks.require_tensors(out=out)
    checks.require_shape("out", out, (count,))
    checks.require(out.dtype.kind in ("int", "float"), f"a range cannot be of {out.dtype}")
    return launch_into(plan, "Range", [], out, lambda index: start + step * index)


@op("aclnnTril", aten="tril")
def tril(plan: Plan, self: Tensor, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    return _triangle(plan, "Tril", self, diagonal, out)


@op("aclnnTriu", aten="triu")
def triu(plan: Plan, self: Tensor, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    return _triangle(plan, "Triu", self, diagonal, out)


def _triangle(plan: Plan, kernel: str, self: Tensor, diagonal: int, out: Tensor | None) -> Tensor:
    checks.require_tensors(self=self, out=out or self)
    checks.require(self.ndim >= 2, f"self has {self.ndim} dimensions, but must have two or more")
    out = out or plan.output(self.shape, self.dtype)
    checks.require_shape("out", out, self.shape)
    checks.require(out.dtype is self.dtype, f"out is {out.dtype}, but self is {self.dtype}")
    source = contiguous(plan, self)
    spared = [source] if clashes(source, out) else []
    return produce(
        plan,
        out,
        out.dtype,
        lambda y: plan.launch(kernel, [source], [y], diagonal=diagonal),
        spared,
    )
