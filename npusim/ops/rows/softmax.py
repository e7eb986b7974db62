"""Softmax, log-softmax and their gradients."""

from collections.abc import Callable, Sequence

import numpy as np

from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.reduction.row_tiler import Chains, RowFormula, State, as_rows, rowwise
from npusim.ops import checks
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.promotion import working_dtype
from npusim.ops.rows.axes import add_states, axes_of, require_real, total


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


def _launch(plan: Plan, formula: RowFormula, inputs: Sequence[Tensor], dim: int) -> Tensor:
    first = inputs[0]
    (axis,) = axes_of(first, dim) or (0,)
    out = plan.output(first.shape, first.dtype)
    rowwise(plan, formula, [as_rows(contiguous(plan, t), axis, axis + 1) for t in inputs], [out])
    return out


def _forward(
    plan: Plan, kernel: str, chains: Chains, apply: Callable[..., State], self: Tensor, dim: int
) -> Tensor:
    require_real(plan, "self", self, floating=True)
    working = working_dtype(self.dtype)
    formula = RowFormula(
        kernel,
        chains,
        _gather,
        _merge,
        apply=apply,
        state=(working, working),
        working=working,
        transposes_short_rows=True,
    )
    return _launch(plan, formula, [self], dim)


@op_with_out("aclnnSoftmax")
def softmax(plan: Plan, self: Tensor, dim: int = -1) -> Tensor:
    def apply(state: State, tile: Array) -> State:
        return (np.exp(tile - state[0]) / state[1],)

    return _forward(plan, "SoftmaxV2", Chains("exp", "max add", spread="sub div"), apply, self, dim)


@op_with_out("SafeSoftmax")
def safe_softmax(plan: Plan, self: Tensor, dim: int = -1) -> Tensor:
    """Softmax that gives zeros, not NaN, for a row that is all -inf."""

    def apply(state: State, tile: Array) -> State:
        return (np.exp(tile - _shift(state[0])) / np.where(state[1] == 0, 1, state[1]),)

    chains = Chains("exp", "max add", "compares*2 select*2", "sub div")
    return _forward(plan, "SoftmaxV2", chains, apply, self, dim)


@op_with_out("aclnnLogSoftmax")
def log_softmax(plan: Plan, self: Tensor, dim: int = -1) -> Tensor:
    def apply(state: State, tile: Array) -> State:
        return (tile - state[0] - np.log(state[1]),)

    return _forward(plan, "LogSoftmaxV2", Chains("exp", "max add", "ln", "sub*2"), apply, self, dim)


def _gradient_dtype(plan: Plan, grad_output: Tensor, output: Tensor) -> DType:
    require_real(plan, "grad_output", grad_output, floating=True)
    require_real(plan, "output", output, floating=True)
    checks.require_shape("grad_output", grad_output, output.shape)
    return working_dtype(grad_output.dtype)


@op_with_out("aclnnSoftmaxBackward")
def softmax_backward(plan: Plan, grad_output: Tensor, output: Tensor, dim: int = -1) -> Tensor:
    working = _gradient_dtype(plan, grad_output, output)
    formula = RowFormula(
        "SoftmaxGrad",
        Chains("mul", "add", spread="sub", apply="mul"),
        gather=lambda dy, y: (total(dy * y),),
        merge=add_states,
        apply=lambda state, dy, y: ((dy - state[0]) * y,),
        state=(working,),
        working=working,
        temporaries=2,
        transposes_short_rows=True,
    )
    return _launch(plan, formula, [grad_output, output], dim)


@op_with_out("aclnnLogSoftmaxBackward")
def log_softmax_backward(plan: Plan, grad_output: Tensor, output: Tensor, dim: int = -1) -> Tensor:
    working = _gradient_dtype(plan, grad_output, output)
    formula = RowFormula(
        "LogSoftmaxGrad",
        Chains(folds="add", spread="mul", apply="exp sub"),
        gather=lambda dy, y: (total(dy),),
        merge=add_states,
        apply=lambda state, dy, y: (dy - np.exp(y) * state[0],),
        state=(working,),
        working=working,
        temporaries=2,
        transposes_short_rows=True,
    )
    return _launch(plan, formula, [grad_output, output], dim)
