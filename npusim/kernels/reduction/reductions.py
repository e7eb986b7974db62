"""Kernels that reduce the middle axis of an [outer, axis, inner] tensor."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, working_dtype
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import unchanged
from npusim.kernels.reduction.row_formula import Chains, RowFormula, State, merge_moments, moments
from npusim.kernels.reduction.row_tiler import rowwise
from npusim.kernels.spec import kernel

_FOLDS: dict[str, np.ufunc] = {
    "max": np.maximum,
    "min": np.minimum,
    "add": np.add,
    "mul": np.multiply,
}


def _reduce(build: Builder, formula: RowFormula, x: Tensor, *dtypes: DType) -> None:
    if x.shape[1:] == (1, 1):
        # Rows of one element lie side by side, so whole vectors take them.
        x = x.permute(2, 1, 0)
    results = [build.result((x.shape[0], x.shape[2]), dtype) for dtype in dtypes or [x.dtype]]
    rowwise(build, formula, [x], row_outputs=results)


def _folding(
    chains: Chains,
    state: DType,
    before: Callable[[Array], Array] = unchanged,
    after: Callable[[Array], Array] = unchanged,
    working: DType | None = None,
) -> RowFormula:
    """`after(fold(before(row)))`, with the fold that `chains` names."""
    fold = _FOLDS[chains.folds]
    return RowFormula(
        chains,
        gather=lambda tile: (fold.reduce(before(tile), 1, state.numpy, keepdims=True),),
        merge=lambda left, right: (fold(left[0], right[0]),),
        finish=lambda value: (after(value),),
        state=(state,),
        working=working or state,
    )


def _compared_as(dtype: DType) -> DType:
    """The vector unit compares bytes as float16."""
    return dt.FLOAT16 if dtype.size_bytes == 1 else working_dtype(dtype)


@kernel("ReduceSum ReduceSumD", "ReduceProd ReduceProdD")
def accumulate(build: Builder, x: Tensor) -> None:
    chains = Chains(folds="add" if build.name == "ReduceSum" else "mul")
    _reduce(build, _folding(chains, working_dtype(x.dtype)), x)


@kernel("ReduceMean ReduceMeanD")
def mean(build: Builder, x: Tensor) -> None:
    chains = Chains(folds="add", per_row="muls")
    _reduce(build, _folding(chains, working_dtype(x.dtype), after=lambda y: y / x.shape[1]), x)


@kernel("ReduceMax ReduceMaxD", "ReduceMin ReduceMinD")
def extreme(build: Builder, x: Tensor) -> None:
    chains = Chains(folds="max" if build.name == "ReduceMax" else "min")
    _reduce(build, _folding(chains, working_dtype(x.dtype), working=_compared_as(x.dtype)), x)


@kernel("ReduceAny ReduceAnyD", "ReduceAll ReduceAllD")
def truth(build: Builder, x: Tensor) -> None:
    test = "" if x.dtype is dt.BOOL else "compares select"
    chains = Chains(test, "max" if build.name == "ReduceAny" else "min")
    formula = _folding(chains, dt.BOOL, lambda tile: tile != 0, working=_compared_as(x.dtype))
    _reduce(build, formula, x, dt.BOOL)


@kernel("LpNormV2 LpNorm LpNormReduceV2")
def vector_norm(build: Builder, x: Tensor, *, order: float = 2) -> None:
    folding = partial(_folding, state=working_dtype(x.dtype))
    if math.isinf(order) or order == 1:
        fold = "add" if order == 1 else "max" if order > 0 else "min"
        formula = folding(Chains("abs", fold), before=np.abs)
    elif order == 0:
        formula = folding(Chains("compares select", "add"), before=lambda tile: tile != 0)
    elif order == 2:
        formula = folding(Chains("mul", "add", "sqrt"), before=np.square, after=np.sqrt)
    else:
        formula = folding(
            Chains("abs ln muls exp", "add", "ln muls exp"),
            before=lambda tile: np.abs(tile) ** order,
            after=lambda value: value ** (1 / order),
        )
    _reduce(build, formula, x)


@kernel("ReduceVar", "ReduceStdV2")
def variance(build: Builder, x: Tensor, *, correction: float = 1) -> None:
    """A second output takes the mean."""
    root, working, count = "Std" in build.name, working_dtype(x.dtype), len(build.outputs[:2])
    freedom = max(0.0, x.shape[1] - correction)

    def finish(_: Array, average: Array, squares: Array) -> State:
        spread = squares / freedom
        return (np.sqrt(spread) if root else spread, average)[:count]

    chains = Chains("mul", "add add", "muls*2 sqrt" if root else "muls*2", spread="sub")
    formula = RowFormula(
        chains, moments, merge_moments, finish, state=(working,) * 3, working=working, temporaries=2
    )
    _reduce(build, formula, x, *[x.dtype] * count)


def _locating(build: Builder, x: Tensor, fold: str) -> Chains:
    """Without registers only floats have a reduction that gives an index, and int64 has none."""
    vector = build.product.vector
    if vector.register_based:
        return Chains("compare select", fold, "cast")
    if x.dtype is dt.INT64:
        return Chains("scalar")
    if x.shape[2] > 1 or x.shape[1] == 1:
        return Chains("compare*2 select*3 duplicate cast", fold, "cast", spread="move")
    if _compared_as(x.dtype).kind == "float":
        return Chains("reduce", per_row=f"scalar*{build.product.work.winner_values}")
    lanes = min(x.shape[1], vector.width_bytes // x.dtype.size_bytes)
    return Chains("compare select", fold, f"scalar*{build.product.work.winner_values + lanes}")


@kernel("ArgMaxV2 ArgMax ArgMaxD", "ArgMinV2 ArgMin ArgMinD", "ArgMaxWithValue", "ArgMinWithValue")
def locate(build: Builder, x: Tensor) -> None:
    """The first of equal values wins, and NaN beats every number."""
    which, with_value = build.name[3:6].lower(), "Value" in build.name
    find, beats = (np.argmax, np.greater) if which == "max" else (np.argmin, np.less)

    def gather(tile: Array) -> State:
        index = find(tile, axis=1, keepdims=True)
        return np.take_along_axis(tile, index, 1), index, np.full_like(index, tile.shape[1])

    def merge(left: State, right: State) -> State:
        (best, index, passed), (rival, offset, length) = left, right
        wins = beats(rival, best) | (np.isnan(rival) & ~np.isnan(best))
        return np.where(wins, rival, best), np.where(wins, passed + offset, index), passed + length

    in_registers = build.product.vector.register_based
    keeps_half = x.dtype is dt.FLOAT16 and x.shape[2] == 1 and not in_registers
    formula = RowFormula(
        _locating(build, x, which),
        gather,
        merge,
        finish=lambda best, index, _: (best, index) if with_value else (index,),
        state=(working_dtype(x.dtype), dt.INT64, dt.INT64),
        working=x.dtype if keeps_half else _compared_as(x.dtype),
        splits_rows=in_registers,
    )
    _reduce(build, formula, x, *((x.dtype, dt.INT64) if with_value else (dt.INT64,)))
