"""Layer norm and RMS norm, and their gradients. Statistics are kept in at least float32."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.reduction.row_tiler import (
    Chains,
    RowFormula,
    State,
    as_rows,
    rowwise,
    rowwise_with_sums,
)
from npusim.ops import checks
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.promotion import working_dtype
from npusim.ops.rows.axes import (
    add_states,
    fill,
    merge_moments,
    moments,
    reduced,
    require_real,
    total,
)


class NormRows:
    """The operands of a norm over the last axes, checked and laid out for the tiler."""

    def __init__(self, plan: Plan, name: str, x: Tensor, normalized: Sequence[int]) -> None:
        require_real(plan, name, x, floating=True)
        self._plan, self._given = plan, x
        self.normalized: Shape = tuple(normalized)
        self._first = x.ndim - len(self.normalized)
        checks.require(
            self.normalized and x.shape[self._first :] == self.normalized,
            f"{name} has shape {list(x.shape)}, which must end with {list(self.normalized)}",
        )
        self.x = as_rows(contiguous(plan, x), self._first)
        self.count, self.length, _ = self.x.shape
        self.working = working_dtype(x.dtype)

    def like_x(self, name: str, tensor: Tensor) -> Tensor:
        return self._operand(name, tensor, self._given.shape, self.x.shape)

    def weights(self, **given: Tensor | None) -> list[Tensor]:
        shape = 1, self.length, 1
        return [self._operand(n, t, self.normalized, shape) for n, t in given.items() if t]

    def statistic(self, name: str, tensor: Tensor) -> Tensor:
        checks.require_tensors(**{name: tensor})
        checks.require(tensor.elements == self.count, f"{name} must have {self.count} elements")
        return self._operand(name, tensor, tensor.shape, (self.count, 1, 1))

    def new_statistic(self, empty: float) -> Tensor:
        axes = range(self._first, self._given.ndim)
        result = reduced(self._plan, self._given, axes, True, self.working)
        if not self.length:
            fill(self._plan, result, empty)
        return result

    def _operand(self, name: str, tensor: Tensor, expected: Shape, shape: Shape) -> Tensor:
        require_real(self._plan, name, tensor, floating=True)
        checks.require_shape(name, tensor, expected)
        return contiguous(self._plan, tensor).view(shape)

    def sum_down(self, formula: RowFormula, inputs: list[Tensor], results: list[Tensor]) -> None:
        """Reduce over the rows, as the gradient of a weight does."""
        if not self.count:
            for result in results:
                fill(self._plan, result, 0)
        rowwise(self._plan, formula, [t.permute(2, 0, 1) for t in inputs], row_outputs=results)


@op_with_out("aclnnLayerNorm")
def layer_norm(
    plan: Plan,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the result, and each row's mean and reciprocal standard deviation."""
    rows = NormRows(plan, "input", input, normalized_shape)

    def finish(count: Array, mean: Array, squares: Array) -> State:
        return mean, 1 / np.sqrt(squares / count + eps)

    def apply(state: State, x: Array, *affine: Array) -> State:
        mean, rstd = finish(*state)
        y = (x - mean) * rstd
        y = y * affine[0] if weight else y
        return (y + affine[-1] if bias else y,)

    spread = "sub mul" + " mul" * bool(weight) + " add" * bool(bias)
    formula = RowFormula(
        "LayerNormV3",
        Chains("mul", "add add", "muls*2 adds sqrt div", spread),
        lambda x, *affine: moments(x),
        merge_moments,
        finish,
        apply,
        state=(rows.working,) * 3,
        working=rows.working,
        temporaries=2,
    )
    inputs = [rows.x, *rows.weights(weight=weight, bias=bias)]
    out = plan.output(input.shape, input.dtype)
    mean, rstd = rows.new_statistic(0), rows.new_statistic(math.nan)
    rowwise(plan, formula, inputs, [out], [mean, rstd])
    return out, mean, rstd


@op_with_out("aclnnLayerNormBackward")
def layer_norm_backward(
    plan: Plan,
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: Sequence[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None = None,
    output_mask: Sequence[bool] = (True, True, True),
) -> tuple[Tensor | None, ...]:
    """Gives the gradients of the input, the weight and the bias, or None for those masked out."""
    checks.require(len(output_mask) == 3, "output_mask must have 3 entries")
    rows = NormRows(plan, "input", input, normalized_shape)
    inputs = [rows.like_x("grad_out", grad_out), rows.x]
    inputs += [rows.statistic("mean", mean), rows.statistic("rstd", rstd)]

    def gather(dy: Array, x: Array, mean: Array, rstd: Array, *gamma: Array) -> State:
        scaled = dy * gamma[0] if gamma else dy
        return total(scaled * (x - mean) * rstd), total(scaled)

    def apply(state: State, dy: Array, x: Array, mean: Array, rstd: Array, *gamma: Array) -> State:
        scaled = dy * gamma[0] if gamma else dy
        return ((scaled - ((x - mean) * rstd * state[0] + state[1]) / rows.length) * rstd,)

    def formula(kernel: str, chains: Chains) -> RowFormula:
        state = (rows.working,) * 2
        return RowFormula(
            kernel,
            chains,
            gather,
            add_states,
            apply=apply,
            state=state,
            working=rows.working,
            temporaries=3,
        )

    spread = "sub*2 mul*3" + " mul" * bool(weight)
    along = formula("LayerNormXBackpropV3", Chains("mul", "add add", "muls*2", spread, "sub"))
    down = formula("LayerNormBetaGammaBackpropV2", Chains("mul", "add add", spread="sub mul"))
    dx = dgamma = dbeta = None
    if output_mask[0]:
        dx = plan.output(input.shape, input.dtype)
        rowwise(plan, along, [*inputs, *rows.weights(weight=weight)], [dx])
    if any(output_mask[1:]):
        dgamma, dbeta = (
            (plan.output if wanted else plan.temporary)(rows.normalized, (weight or input).dtype)
            for wanted in output_mask[1:]
        )
        rows.sum_down(down, inputs, [dgamma, dbeta])
    return dx, dgamma if output_mask[1] else None, dbeta if output_mask[2] else None


def rms_rows(plan: Plan, x: Tensor, gamma: Tensor | None, shape: Sequence[int] | None) -> NormRows:
    checks.require_tensors(x=x, gamma=gamma or x)
    return NormRows(plan, "x", x, shape or (gamma.shape if gamma else x.shape[-1:]))


@op_with_out("aclnnRmsNorm")
def rms_norm(
    plan: Plan,
    x: Tensor,
    gamma: Tensor | None = None,
    epsilon: float = 1e-6,
    normalized_shape: Sequence[int] | None = None,
) -> tuple[Tensor, Tensor]:
    """Gives the result, and each row's reciprocal root mean square.

    A row is `normalized_shape`, or else the shape of `gamma`, or else the last axis.
    """
    rows = rms_rows(plan, x, gamma, normalized_shape)

    def finish(squares: Array) -> State:
        return (1 / np.sqrt(squares / rows.length + epsilon),)

    def apply(state: State, tile: Array, *weight: Array) -> State:
        y = tile * finish(*state)[0]
        return (y * weight[0] if weight else y,)

    formula = RowFormula(
        "RmsNorm",
        Chains("mul", "add", "muls adds sqrt div", "mul*2" if gamma else "mul"),
        lambda tile, *weight: (total(np.square(tile)),),
        add_states,
        finish,
        apply,
        state=(rows.working,),
        working=rows.working,
        temporaries=2,
        longest_joined=plan.product.tiling.longest_joined_row,
    )
    inputs = [rows.x, *rows.weights(gamma=gamma)]
    y, rstd = plan.output(x.shape, x.dtype), rows.new_statistic(math.nan)
    rowwise(plan, formula, inputs, [y], [rstd])
    return y, rstd


@op_with_out("aclnnRmsNormGrad")
def rms_norm_grad(
    plan: Plan,
    dy: Tensor,
    x: Tensor,
    rstd: Tensor,
    gamma: Tensor | None = None,
    normalized_shape: Sequence[int] | None = None,
    output_mask: Sequence[bool] = (True, True),
) -> tuple[Tensor | None, ...]:
    """Gives the gradients of `x` and of `gamma`, or None for those masked out."""
    checks.require(len(output_mask) == 2, "output_mask must have 2 entries")
    rows = rms_rows(plan, x, gamma, normalized_shape)
    inputs = [rows.like_x("dy", dy), rows.x, rows.statistic("rstd", rstd)]

    def gather(dy: Array, x: Array, rstd: Array, *weight: Array) -> State:
        return (total((dy * weight[0] if weight else dy) * x * rstd),)

    def apply(state: State, dy: Array, x: Array, rstd: Array, *weight: Array) -> State:
        scaled = dy * weight[0] if weight else dy
        return ((scaled - x * rstd * (state[0] / rows.length)) * rstd,)

    along = RowFormula(
        "RmsNormGrad",
        Chains("mul", "add", "muls", "mul*4" if gamma else "mul*3", "sub"),
        gather,
        add_states,
        apply=apply,
        state=(rows.working,),
        working=rows.working,
        temporaries=3,
    )
    dx = plan.output(x.shape, x.dtype) if output_mask[0] else None
    dgamma = plan.output(rows.normalized, (gamma or x).dtype) if output_mask[1] else None
    weighted = [*inputs, *rows.weights(gamma=gamma)]
    both = replace(
        along,
        chains=along.chains._replace(gather="mul*2"),
        down=lambda dy, x, rstd, *weight: (dy * x * rstd).sum(axis=0, keepdims=True),
    )
    if dx and dgamma and rowwise_with_sums(plan, both, weighted, dx, dgamma):
        return dx, dgamma
    if dx:
        rowwise(plan, along, weighted, [dx])
    if dgamma:
        rows.sum_down(replace(along, chains=Chains("mul", "add", spread="mul")), inputs, [dgamma])
        plan.note("The gradient of gamma takes a pass of its own; the vendor launches one kernel.")
    return dx, dgamma
