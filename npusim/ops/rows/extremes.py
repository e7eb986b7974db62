"""Reductions that pick: the largest or smallest value, its index, and any and all."""

from dataclasses import replace

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.reduction.row_tiler import Chains, RowFormula, State
from npusim.ops.outputs import op_with_out
from npusim.ops.promotion import working_dtype
from npusim.ops.rows.axes import (
    Dims,
    axes_of,
    reduce_into,
    reduced,
    require_real,
)

_FOLDS: dict[str, np.ufunc] = {"max": np.maximum, "min": np.minimum}


def _compared_as(dtype: DType) -> DType:
    """The vector unit compares bytes as float16."""
    return dt.FLOAT16 if dtype.size_bytes == 1 else working_dtype(dtype)


def _extreme(plan: Plan, which: str, self: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    require_real(plan, "self", self)
    axes, fold = axes_of(self, dim), _FOLDS[which]
    formula = RowFormula(
        f"Reduce{which.title()}",
        Chains(folds=which),
        gather=lambda tile: (fold.reduce(tile, 1, keepdims=True),),
        merge=lambda left, right: (fold(left[0], right[0]),),
        state=(working_dtype(self.dtype),),
        working=_compared_as(self.dtype),
    )
    out = reduced(plan, self, axes, keepdim)
    reduce_into(plan, formula, self, axes, [out], None)
    return out


def _located(
    plan: Plan, which: str, self: Tensor, dim: int | None, keepdim: bool, with_value: bool
) -> tuple[Tensor, ...]:
    """The first of equal values wins, and NaN beats every number."""
    require_real(plan, "self", self)
    axes = axes_of(self, dim)
    find, beats = (np.argmax, np.greater) if which == "max" else (np.argmin, np.less)

    def gather(tile: Array) -> State:
        index = find(tile, axis=1, keepdims=True)
        return np.take_along_axis(tile, index, 1), index, np.full_like(index, tile.shape[1])

    def merge(left: State, right: State) -> State:
        (best, index, passed), (rival, offset, length) = left, right
        wins = beats(rival, best) | (np.isnan(rival) & ~np.isnan(best))
        return np.where(wins, rival, best), np.where(wins, passed + offset, index), passed + length

    formula = RowFormula(
        f"Arg{which.title()}{'WithValue' if with_value else 'V2'}",
        Chains("compare select", which, "cast"),
        gather,
        merge,
        finish=lambda best, index, _: (best, index) if with_value else (index,),
        state=(working_dtype(self.dtype), dt.INT64, dt.INT64),
        working=_compared_as(self.dtype),
    )
    dtypes = (self.dtype, dt.INT64) if with_value else (dt.INT64,)
    results = tuple(reduced(plan, self, axes, keepdim, dtype) for dtype in dtypes)
    reduce_into(plan, formula, self, axes, results, None)
    return results


def _truth(plan: Plan, every: bool, self: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    require_real(plan, "self", self)
    axes, fold = axes_of(self, dim), np.logical_and if every else np.logical_or
    formula = RowFormula(
        "ReduceAll" if every else "ReduceAny",
        Chains(folds="min" if every else "max"),
        gather=lambda tile: (fold.reduce(tile, 1, keepdims=True),),
        merge=lambda left, right: (fold(left[0], right[0]),),
        state=(dt.BOOL,),
        working=dt.FLOAT16,
    )
    if self.dtype is not dt.BOOL:
        chains = formula.chains._replace(gather="compares select")
        formula = replace(formula, chains=chains, working=_compared_as(self.dtype))
    # PyTorch keeps uint8, from the time when that was its bool.
    out = reduced(plan, self, axes, keepdim, dt.UINT8 if self.dtype is dt.UINT8 else dt.BOOL)
    reduce_into(plan, formula, self, axes, [out], every)
    return out


@op_with_out("aclnnAmax")
def amax(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme(plan, "max", self, dim, keepdim)


@op_with_out("aclnnAmin")
def amin(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _extreme(plan, "min", self, dim, keepdim)


@op_with_out("aclnnMax")
def largest(plan: Plan, self: Tensor) -> Tensor:
    return _extreme(plan, "max", self, None, False)


@op_with_out("aclnnMin")
def smallest(plan: Plan, self: Tensor) -> Tensor:
    return _extreme(plan, "min", self, None, False)


@op_with_out("aclnnMaxDim")
def max_dim(plan: Plan, self: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _located(plan, "max", self, dim, keepdim, with_value=True)


@op_with_out("aclnnMinDim")
def min_dim(plan: Plan, self: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _located(plan, "min", self, dim, keepdim, with_value=True)


@op_with_out("aclnnArgMax")
def argmax(plan: Plan, self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _located(plan, "max", self, dim, keepdim, with_value=False)[0]


@op_with_out("aclnnArgMin")
def argmin(plan: Plan, self: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _located(plan, "min", self, dim, keepdim, with_value=False)[0]


@op_with_out("aclnnAny")
def any_true(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(plan, False, self, dim, keepdim)


@op_with_out("aclnnAll")
def all_true(plan: Plan, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(plan, True, self, dim, keepdim)
