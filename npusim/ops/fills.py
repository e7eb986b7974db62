"""Tensors made from a value or from each element's place: fills, ranges and triangles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, dtype_of
from npusim.base.tensor import Number, Scalar, Tensor, ceil_div
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.ops import checks
from npusim.ops.movement import clashes, contiguous, memory_order, produce
from npusim.ops.promotion import converted
from npusim.ops.registry import op


@op("aclnnInplaceFillScalar")
def fill(plan: Plan, self: Tensor, value: Scalar | Number) -> Tensor:
    return _fill(plan, "Fill", self, Scalar.of(value))


@op("aclnnInplaceZero")
def zero(plan: Plan, self: Tensor) -> Tensor:
    return _fill(plan, "ZerosLike", self, 0)


@op("aclnnInplaceOne")
def one(plan: Plan, self: Tensor) -> Tensor:
    return _fill(plan, "OnesLike", self, 1)


def _fill(plan: Plan, kernel: str, self: Tensor, value: Scalar | Number) -> Tensor:
    checks.require_tensors(self=self)
    element = converted(value, self.dtype)
    formula = Formula(kernel, lambda: element, "duplicate", half=True)
    target = self.permute(*memory_order(self))
    produce(plan, target, self.dtype, lambda result: elementwise(plan, formula, [], [result]))
    return self


@op("aclnnArange")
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
    formula = Formula("Range", lambda index: start + step * index, "adds muls adds")
    return produce(plan, out, out.dtype, lambda y: elementwise(plan, formula, [], [y], placed=True))


@op("aclnnTril")
def tril(plan: Plan, self: Tensor, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    return _triangle(plan, "Tril", self, lambda above: above <= diagonal, out)


@op("aclnnTriu")
def triu(plan: Plan, self: Tensor, diagonal: int = 0, out: Tensor | None = None) -> Tensor:
    return _triangle(plan, "Triu", self, lambda above: above >= diagonal, out)


def _triangle(
    plan: Plan, kernel: str, self: Tensor, keeps: Callable[[Array], Array], out: Tensor | None
) -> Tensor:
    """`keeps` gets how far above the diagonal each element lies."""
    checks.require_tensors(self=self, out=out or self)
    checks.require(self.ndim >= 2, f"self has {self.ndim} dimensions, but must have two or more")
    out = out or plan.output(self.shape, self.dtype)
    checks.require_shape("out", out, self.shape)
    checks.require(out.dtype is self.dtype, f"out is {out.dtype}, but self is {self.dtype}")
    source, shape = contiguous(plan, self), (math.prod(self.shape[:-2]), *self.shape[-2:])

    def masked(_: Array, row: Array, column: Array, tile: Array) -> Any:
        return np.where(keeps(column - row), tile, np.zeros((), tile.dtype))

    def compute(result: Tensor) -> None:
        formula = Formula(kernel, masked, "compares select", half=True)
        elementwise(plan, formula, [source.view(shape)], [result.view(shape)], placed=True)

    plan.note("The whole matrix is read, though the vendor's kernel may skip the part it zeroes.")
    return produce(plan, out, self.dtype, compute, [source] if clashes(source, out) else [])
