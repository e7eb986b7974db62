"""Softmax, log-softmax and their gradients."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npusim.base.dtypes import Array, working_dtype
from npusim.base.tensor import Tensor, axis_of, require_shape
from npusim.kernels.builder import Builder
from npusim.kernels.partition import as_rows
from npusim.kernels.reduction.row_formula import Chains, RowFormula, State, add_states, total
from npusim.kernels.reduction.row_tiler import rowwise
from npusim.kernels.spec import kernel


def _shift(peak: Array) -> Array:
    """A stretch that is all masked must add nothing to its row, and -inf - -inf is NaN."""
    return np.where(peak == -np.inf, 0, peak)


def _gather(tile: Array) -> State:
    peak = tile.max(axis=1, keepdims=True)
    return peak, total(np.exp(tile - _shift(peak)))


def _merge(left: State, right: State) -> State:
    peak = np.maximum(left[0], right[0])
    shift = _shift(peak)
    return peak, left[1] * np.exp(left[0] - shift) + right[1] * np.exp(right[0] - shift)


def _along(build: Builder, formula: RowFormula, inputs: Sequence[Tensor], dim: int | None) -> None:
    if dim is None:
        build.note("The axis is not recorded; the last is assumed.")
    first = inputs[0]
    require_shape("the second input", inputs[-1], first.shape)
    axis, working = (
        axis_of(-1 if dim is None else dim, max(1, first.ndim)),
        working_dtype(first.dtype),
    )
    state = (working,) * len(formula.chains.folds.split())
    formula = replace(formula, state=state, working=working, transposes_short_rows=True)
    rows = [as_rows(tensor, axis, axis + 1) for tensor in inputs]
    rowwise(build, formula, rows, [build.result(first.shape, first.dtype)])


@kernel("SoftmaxV2 Softmax")
def softmax(build: Builder, x: Tensor, *, dim: int | None = None, safe: bool = False) -> None:
    """If `safe`, a row that is all -inf gives zeros and not NaN."""

    def apply(state: State, tile: Array) -> State:
        if safe:
            return (np.exp(tile - _shift(state[0])) / np.where(state[1] == 0, 1, state[1]),)
        return (np.exp(tile - state[0]) / state[1],)

    chains = Chains("exp", "max add", "compares*2 select*2" * safe, "sub div")
    _along(build, RowFormula(chains, _gather, _merge, apply=apply), [x], dim)


@kernel("LogSoftmaxV2 LogSoftmax")
def log_softmax(build: Builder, x: Tensor, *, dim: int | None = None) -> None:
    def apply(state: State, tile: Array) -> State:
        return (tile - state[0] - np.log(state[1]),)

    chains = Chains("exp", "max add", "ln", "sub*2")
    _along(build, RowFormula(chains, _gather, _merge, apply=apply), [x], dim)


@kernel("SoftmaxGrad")
def softmax_grad(build: Builder, dy: Tensor, y: Tensor, *, dim: int | None = None) -> None:
    formula = RowFormula(
        Chains("mul", "add", spread="sub", apply="mul"),
        gather=lambda dy, y: (total(dy * y),),
        merge=add_states,
        apply=lambda state, dy, y: ((dy - state[0]) * y,),
        temporaries=2,
    )
    _along(build, formula, [dy, y], dim)


@kernel("LogSoftmaxGrad")
def log_softmax_grad(build: Builder, dy: Tensor, y: Tensor, *, dim: int | None = None) -> None:
    formula = RowFormula(
        Chains(folds="add", spread="mul", apply="exp sub"),
        gather=lambda dy, y: (total(dy),),
        merge=add_states,
        apply=lambda state, dy, y: (dy - np.exp(y) * state[0],),
        temporaries=2,
    )
    _along(build, formula, [dy, y], dim)
