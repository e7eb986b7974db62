"""Layer norm and RMS norm, and their gradients. Statistics are kept in at least float32."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, DType, working_dtype
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.reduction.row_formula import (
    Chains,
    RowFormula,
    State,
    add_states,
    merge_moments,
    moments,
    total,
)
from npusim.kernels.reduction.row_tiler import rowwise, rowwise_with_sums
from npusim.kernels.spec import kernel


class NormRows:
    """The operands of a norm, as the tiler takes them. A row is as long as `weight`."""

    def __init__(self, build: Builder, x: Tensor, weight: Tensor | None = None) -> None:
        self._build, self.length = build, weight.elements if weight else prod(x.shape[-1:])
        self.count, spare = divmod(x.elements, self.length)
        require(not spare, f"{list(x.shape)} is not made of rows of {self.length}")
        self.x, self.working = x.view((self.count, self.length, 1)), working_dtype(x.dtype)

    def like_x(self, tensor: Tensor) -> Tensor:
        require(tensor.elements == self.x.elements, "the inputs differ in size")
        return tensor.view(self.x.shape)

    def weights(self, *given: Tensor | None) -> list[Tensor]:
        """Of a table with a row for each expert, one row stands for all."""
        return [t.view((1, self.length, 1)) for t in given if t and t.elements >= self.length]

    def statistics(self, *given: Tensor) -> list[Tensor]:
        require(all(t.elements == self.count for t in given), "a statistic is not one for each row")
        return [tensor.view((self.count, 1, 1)) for tensor in given]

    def result(self, dtype: DType | None = None) -> Tensor:
        return self._build.result(self.x.shape, dtype or self.x.dtype)

    def row_result(self, dtype: DType | None = None) -> Tensor:
        return self._build.result((self.count,), dtype or self.working)

    def formula(self, chains: Chains, *functions: Any, **options: Any) -> RowFormula:
        state = (self.working,) * len(chains.folds.split())
        usual: dict[str, Any] = {"state": state, "working": self.working, "temporaries": 2}
        return RowFormula(chains, *functions, **usual | options)

    def sum_down(self, formula: RowFormula, inputs: list[Tensor], results: list[Tensor]) -> None:
        """Reduce over the rows, as the gradient of a weight does."""
        rowwise(self._build, formula, [t.permute(2, 0, 1) for t in inputs], row_outputs=results)


@kernel("LayerNormV3 LayerNorm LayerNormV4")
def layer_norm(build: Builder, x: Tensor, *affine: Tensor | None, epsilon: float = 1e-5) -> None:
    """`affine` is the weight and the bias, after any list of sizes."""
    weight, bias, *_ = [t for t in affine if not t or t.dtype.kind == "float"] + [None] * 2
    rows = NormRows(build, x, weight or bias)

    def finish(count: Array, mean: Array, squares: Array) -> State:
        return mean, 1 / np.sqrt(squares / count + epsilon)

    def apply(state: State, x: Array, *affine: Array) -> State:
        mean, rstd = finish(*state)
        y = (x - mean) * rstd
        y = y * affine[0] if weight else y
        return (y + affine[-1] if bias else y,)

    spread = "sub mul" + " mul" * bool(weight) + " add" * bool(bias)
    chains = Chains("mul", "add add", "muls*2 adds sqrt div", spread)
    state = (rows.working,) * 3
    formula = rows.formula(
        chains, lambda x, *_: moments(x), merge_moments, finish, apply, state=state
    )
    inputs = [rows.x, *rows.weights(weight, bias)]
    kept = build.outputs[-1].dtype if len(build.outputs) > 1 else None
    rowwise(build, formula, inputs, [rows.result()], [rows.row_result(kept), rows.row_result(kept)])


@kernel(
    "LayerNormXBackpropV3 LayerNormXBackprop LayerNormXBackpropV2",
    "LayerNormBetaGammaBackpropV2 LayerNormBetaGammaBackprop",
    "LayerNormGradV3 LayerNormGrad",
)
def layer_norm_grad(
    build: Builder,
    dy: Tensor,
    x: Tensor,
    rstd: Tensor | None = None,
    mean: Tensor | None = None,
    gamma: Tensor | None = None,
) -> None:
    """The gradient of `x`, those of the weight and the bias, or all three in two stages."""
    has_dx, has_weights = "BetaGamma" not in build.name, "XBackprop" not in build.name
    rows = NormRows(build, x, gamma if has_dx else build.out)
    if not (rstd and mean):
        rstd = mean = build.temporary((rows.count,), build.out.dtype)
    inputs = [rows.like_x(dy), rows.x, *rows.statistics(mean, rstd)]

    def gather(dy: Array, x: Array, mean: Array, rstd: Array, *gamma: Array) -> State:
        scaled = dy * gamma[0] if gamma else dy
        return total(scaled * (x - mean) * rstd), total(scaled)

    def apply(state: State, dy: Array, x: Array, mean: Array, rstd: Array, *gamma: Array) -> State:
        scaled = dy * gamma[0] if gamma else dy
        return ((scaled - ((x - mean) * rstd * state[0] + state[1]) / rows.length) * rstd,)

    if has_dx:
        spread = "sub*2 mul*3" + " mul" * bool(gamma)
        chains = Chains("mul", "add add", "muls*2", spread, "sub")
        along = rows.formula(chains, gather, add_states, apply=apply, temporaries=3)
        rowwise(build, along, [*inputs, *rows.weights(gamma)], [rows.result()])
    if has_weights:
        chains = Chains("mul", "add add", spread="sub mul")
        results = [build.result((rows.length,), build.outputs[-1].dtype) for _ in range(2)]
        rows.sum_down(rows.formula(chains, gather, add_states, temporaries=3), inputs, results)


def rms_formula(build: Builder, rows: NormRows, gamma: Tensor | None, epsilon: float) -> RowFormula:
    def finish(squares: Array) -> State:
        return (1 / np.sqrt(squares / rows.length + epsilon),)

    def apply(state: State, tile: Array, *weight: Array) -> State:
        y = tile * finish(*state)[0]
        return (y * weight[0] if weight else y,)

    def gather(tile: Array, *_: Array) -> State:
        return (total(np.square(tile)),)

    chains = Chains("mul", "add", "muls adds sqrt div", "mul*2" if gamma else "mul")
    longest = build.product.tiling.longest_joined_row
    # Longer rows go singly, with their factor on the scalar unit. No measurement shows where that
    # begins, so its cost is phased in up to twice the length.
    singly = min(1.0, max(0.0, rows.length / longest - 1))
    share = (
        0.0
        if build.product.vector.register_based
        else singly * build.product.work.norm_row_values / rows.length
    )
    formula = rows.formula(chains, gather, add_states, finish, apply, scalar_share=share)
    # What needs no widening is squared into the output's buffer.
    return replace(formula, temporaries=0) if rows.x.dtype is rows.working else formula


@kernel("RmsNorm GemmaRmsNorm")
def rms_norm(
    build: Builder, x: Tensor, gamma: Tensor | None = None, *, epsilon: float = 1e-6
) -> None:
    rows = NormRows(build, x, gamma)
    inputs, formula = [rows.x, *rows.weights(gamma)], rms_formula(build, rows, gamma, epsilon)
    rowwise(build, formula, inputs, [rows.result()], [rows.row_result()])


@kernel("RmsNormGrad")
def rms_norm_grad(
    build: Builder,
    dy: Tensor,
    x: Tensor,
    rstd: Tensor,
    gamma: Tensor | None = None,
    *,
    wanted: tuple[bool, bool] = (True, True),
) -> None:
    rows = NormRows(build, x, gamma)
    inputs = [rows.like_x(dy), rows.x, *rows.statistics(rstd)]

    def gather(dy: Array, x: Array, rstd: Array, *weight: Array) -> State:
        return (total((dy * weight[0] if weight else dy) * x * rstd),)

    def apply(state: State, dy: Array, x: Array, rstd: Array, *weight: Array) -> State:
        scaled = dy * weight[0] if weight else dy
        return ((scaled - x * rstd * (state[0] / rows.length)) * rstd,)

    chains = Chains("mul", "add", "muls", "mul*4" if gamma else "mul*3", "sub")
    along = rows.formula(chains, gather, add_states, apply=apply, temporaries=3)
    dx = rows.result() if wanted[0] else None
    # The vendor's kernel gives it in float32, and a profile records it so.
    given = [t.dtype for t in build.outputs[wanted[0] :] if t.elements == rows.length]
    dgamma = build.result((rows.length,), (*given, (gamma or x).dtype)[0]) if wanted[1] else None
    weighted = [*inputs, *rows.weights(gamma)]
    both = replace(
        along,
        chains=along.chains._replace(gather="mul*2"),
        down=lambda dy, x, rstd, *weight: (dy * x * rstd).sum(axis=0, keepdims=True),
    )
    if dx and dgamma and rowwise_with_sums(build, both, weighted, dx, dgamma):
        return
    if dx:
        rowwise(build, along, weighted, [dx])
    if dgamma:
        rows.sum_down(replace(along, chains=Chains("mul", "add", spread="mul")), inputs, [dgamma])
        build.note("The gradient of gamma takes a pass of its own; the vendor launches one kernel.")
