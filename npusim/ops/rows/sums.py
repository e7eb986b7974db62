"""Reductions that accumulate: sums, means, products, variances and vector norms."""

import math
from collections.abc import Callable

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.reduction.row_tiler import Chains, RowFormula, State
from npusim.ops import checks
from npusim.ops.outputs import op_with_out
from npusim.ops.promotion import working_dtype
from npusim.ops.rows.axes import (
    Dims,
    axes_of,
    length_of,
    merge_moments,
    moments,
    reduce_into,
    reduced,
    require_real,
)


def _accumulating(
    kernel: str,
    chains: Chains,
    dtype: DType,
    fold: np.ufunc = np.add,
    before: Callable[[Array], Array] = lambda tile: tile,
    after: Callable[[Array], Array] = lambda value: value,
) -> RowFormula:
    working = working_dtype(dtype)
    return RowFormula(
        kernel,
        chains,
        gather=lambda tile: (fold.reduce(before(tile), 1, working.numpy, keepdims=True),),
        merge=lambda left, right: (fold(left[0], right[0]),),
        finish=lambda value: (after(value),),
        state=(working,),
        working=working,
    )


def _result_dtype(plan: Plan, self: Tensor, dtype: DType | None) -> DType:
    """Integers and bools accumulate in int64, as in PyTorch."""
    require_real(plan, "self", self)
    if dtype is None:
        return self.dtype if self.dtype.kind == "float" else dt.INT64
    dtype = dt.dtype_of(dtype)
    require_real(plan, "dtype", self._replace(dtype=dtype))
    return dtype


@op_with_out("aclnnReduceSum")
def reduce_sum(
    plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    out = reduced(plan, self, axes, keepdim, dtype)
    formula = _accumulating("ReduceSum", Chains(folds="add"), dtype)
    reduce_into(plan, formula, self, axes, [out], 0, dtype)
    return out


@op_with_out("aclnnMean")
def mean(
    plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    checks.require(dtype.kind == "float", "a mean needs a floating-point self or dtype")
    out, length = reduced(plan, self, axes, keepdim, dtype), length_of(self, axes)
    chains = Chains(folds="add", per_row="muls")
    formula = _accumulating("ReduceMean", chains, dtype, after=lambda value: value / length)
    reduce_into(plan, formula, self, axes, [out], math.nan, dtype)
    return out


@op_with_out("aclnnProdDim")
def product_along(
    plan: Plan, self: Tensor, dim: Dims, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    out = reduced(plan, self, axes, keepdim, dtype)
    formula = _accumulating("ReduceProd", Chains(folds="mul"), dtype, np.multiply)
    reduce_into(plan, formula, self, axes, [out], 1, dtype)
    return out


@op_with_out("aclnnProd")
def product(plan: Plan, self: Tensor, dtype: DType | None = None) -> Tensor:
    return product_along(plan, self, None, False, dtype)


def _variance(
    plan: Plan, self: Tensor, dim: Dims, correction: float, keepdim: bool, root: bool, count: int
) -> list[Tensor]:
    """The first `count` of the variance (or its root) and the mean."""
    require_real(plan, "self", self, floating=True)
    axes, working = axes_of(self, dim), working_dtype(self.dtype)
    freedom = max(0.0, length_of(self, axes) - correction)

    def finish(_: Array, average: Array, squares: Array) -> State:
        variance = squares / freedom
        return (np.sqrt(variance) if root else variance, average)[:count]

    chains = Chains("mul", "add add", "muls*2 sqrt" if root else "muls*2", spread="sub")
    formula = RowFormula(
        "ReduceStdV2" if root else "ReduceVar",
        chains,
        moments,
        merge_moments,
        finish,
        state=(working,) * 3,
        working=working,
        temporaries=2,
    )
    results = [reduced(plan, self, axes, keepdim) for _ in range(count)]
    reduce_into(plan, formula, self, axes, results, math.nan)
    return results


@op_with_out("aclnnVarCorrection")
def variance(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> Tensor:
    return _variance(plan, self, dim, correction, keepdim, root=False, count=1)[0]


@op_with_out("aclnnStd")
def deviation(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> Tensor:
    return _variance(plan, self, dim, correction, keepdim, root=True, count=1)[0]


@op_with_out("aclnnVarMean")
def variance_and_mean(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> tuple[Tensor, ...]:
    return tuple(_variance(plan, self, dim, correction, keepdim, root=False, count=2))


@op_with_out("aclnnStdMeanCorrection")
def deviation_and_mean(
    plan: Plan, self: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False
) -> tuple[Tensor, ...]:
    return tuple(_variance(plan, self, dim, correction, keepdim, root=True, count=2))


def _norm_formula(order: float, dtype: DType) -> RowFormula:
    kernel = "LpNormV2"
    if math.isinf(order):
        name, fold = ("max", np.maximum) if order > 0 else ("min", np.minimum)
        return _accumulating(kernel, Chains("abs", name), dtype, fold, np.abs)
    if order == 0:
        chains = Chains("compares select", "add")
        return _accumulating(kernel, chains, dtype, before=lambda tile: tile != 0)
    if order == 1:
        return _accumulating(kernel, Chains("abs", "add"), dtype, before=np.abs)
    if order == 2:
        return _accumulating(
            kernel, Chains("mul", "add", "sqrt"), dtype, np.add, np.square, np.sqrt
        )
    return _accumulating(
        kernel,
        Chains("abs ln muls exp", "add", "ln muls exp"),
        dtype,
        before=lambda tile: np.abs(tile) ** order,
        after=lambda value: value ** (1 / order),
    )


@op_with_out("aclnnLinalgVectorNorm")
def vector_norm(
    plan: Plan,
    self: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    require_real(plan, "self", self, floating=True)
    dtype, axes = _result_dtype(plan, self, dtype), axes_of(self, dim)
    widens = dtype.kind == "float" and dtype.size_bytes > self.dtype.size_bytes
    checks.require(widens or dtype is self.dtype, f"dtype ({dtype}) cannot hold {self.dtype}")
    out = reduced(plan, self, axes, keepdim, dtype)
    empty = 0 if 0 <= ord < math.inf else None
    reduce_into(plan, _norm_formula(float(ord), dtype), self, axes, [out], empty, dtype)
    return out
