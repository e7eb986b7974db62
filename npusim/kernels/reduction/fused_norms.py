"""Per-row quantisation, and the kernels that fuse it or a residual sum with another step."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Literal

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.gates import SWIGLU_INSTRUCTIONS, gated, halves
from npusim.kernels.elementwise.line_tiler import linewise
from npusim.kernels.reduction.atb_row_quant import atb_dynamic_quant
from npusim.kernels.reduction.norms import NormRows, rms_formula
from npusim.kernels.reduction.row_formula import Chains, RowFormula, State, add_states, total
from npusim.kernels.reduction.row_tiler import rowwise
from npusim.kernels.spec import kernel
from npusim.program.meanings.saturation import saturate_even

_PEAK = 127


def _largest(tile: Array) -> Array:
    largest: Array = np.abs(tile).max(axis=1, keepdims=True)
    return largest


def _multiplied(*tiles: Array) -> Array:
    return reduce(np.multiply, tiles)


def _quantised(tile: Array, largest: Array) -> Array:
    return saturate_even(tile * (_PEAK / np.where(largest == 0, 1, largest)))


def _quantising(source: Callable[..., Array], instructions: str) -> RowFormula:
    """Quantise what `source` makes of the tiles, in `instructions`."""
    return RowFormula(
        Chains(f"{instructions} abs", "max", "div muls", "mul"),
        gather=lambda *tiles: (_largest(source(*tiles)),),
        merge=lambda left, right: (np.maximum(left[0], right[0]),),
        finish=lambda largest: (largest / _PEAK,),
        apply=lambda state, *tiles: (_quantised(source(*tiles), state[0]),),
        temporaries=2,
        row_by_row="ragged",
    )


def _sum(x1: Array, x2: Array, dtype: DType) -> Array:
    """Rounded as it is stored, so that the norm is that of the sum that the caller gets."""
    return widened((x1 + x2).astype(dtype.numpy))


@kernel("DynamicQuant DynamicQuantV2")
def dynamic_quant(
    build: Builder,
    x: Tensor,
    smooth: Tensor | None = None,
    *,
    atb: Literal["", "symmetric", "asymmetric"] = "",
) -> None:
    """`atb` asks for that library's own kernel of this name."""
    rows = NormRows(build, x)
    if atb:
        atb_dynamic_quant(build, rows.x, atb == "asymmetric")
    else:
        _quantise(build, rows, smooth)


def _quantise(build: Builder, rows: NormRows, smooth: Tensor | None) -> None:
    weights = rows.weights(smooth)
    formula, y = _quantising(_multiplied, "mul" * len(weights)), rows.result(dt.INT8)
    rowwise(build, formula, [rows.x, *weights], [y], [rows.row_result(dt.FLOAT32)])


@kernel("AddRmsNorm InplaceAddRmsNorm AddRmsNormCast AddRmsNormBias")
def add_rms_norm(
    build: Builder,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-6,
) -> None:
    rows = NormRows(build, x1, gamma)

    def finish(squares: Array) -> State:
        return (1 / np.sqrt(squares / rows.length + epsilon),)

    def apply(state: State, a: Array, b: Array, weight: Array, *shift: Array) -> State:
        x = _sum(a, b, x1.dtype)
        y = x * finish(*state)[0] * weight
        return y + shift[0] if shift else y, x

    def gather(a: Array, b: Array, *_: Array) -> State:
        return (total(np.square(_sum(a, b, x1.dtype))),)

    chains = Chains("add mul", "add", "muls adds sqrt div", "mul*2" + " add" * bool(bias))
    formula = rows.formula(chains, gather, add_states, finish, apply, row_by_row="always")
    y, rstd, x = rows.result(), rows.row_result(), rows.result()
    rowwise(build, formula, [rows.x, rows.like_x(x2), *rows.weights(gamma, bias)], [y, x], [rstd])


@kernel("AddRmsNormDynamicQuant AddRmsNormDynamicQuantV2")
def add_rms_norm_dynamic_quant(
    build: Builder,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    smooth: Tensor | None = None,
    *,
    epsilon: float = 1e-6,
) -> None:
    rows = NormRows(build, x1, gamma)
    inputs, x = [rows.x, rows.like_x(x2), *rows.weights(gamma, smooth)], rows.result()
    if build.product.vector.register_based:
        build.note("The sum, norm and quantisation run apart on this chip, as its timings suggest.")
        flat = [t.view((x.elements,)) for t in (*inputs[:2], x)]
        linewise(build, Formula(np.add, "add"), flat[:2], flat[2:])
        normed = build.temporary(x.shape[:2], x.dtype)
        rstd = build.temporary(x.shape[:1], rows.working)
        rowwise(build, rms_formula(build, rows, gamma, epsilon), [x, inputs[2]], [normed], [rstd])
        _quantise(build, NormRows(build, normed), smooth)
        return

    # The norm's factor is the same all along a row, so only the scale needs it.
    def gather(a: Array, b: Array, *weights: Array) -> State:
        summed = _sum(a, b, x1.dtype)
        return total(np.square(summed)), _largest(summed * _multiplied(*weights))

    def apply(state: State, a: Array, b: Array, *weights: Array) -> State:
        summed = _sum(a, b, x1.dtype)
        return _quantised(summed * _multiplied(*weights), state[1]), summed

    spread = "mul*4" if smooth else "mul*3"
    formula = RowFormula(
        Chains("add mul abs", "add max", "muls sqrt div", spread),
        gather,
        lambda left, right: (left[0] + right[0], np.maximum(left[1], right[1])),
        lambda squares, largest: (largest / np.sqrt(squares / rows.length + epsilon) / _PEAK,),
        apply,
        state=(dt.FLOAT32, dt.FLOAT32),
        row_by_row="always",
    )
    rowwise(build, formula, inputs, [rows.result(dt.INT8), x], [rows.row_result(dt.FLOAT32)])


@kernel("DequantSwigluQuant")
def dequant_swiglu_quant(
    build: Builder,
    x: Tensor,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    quant_scale: Tensor | None = None,
    *,
    activate_left: bool = False,
) -> None:
    parts = halves(x, -1)
    count, width = parts[0].shape
    inputs = [part.view((count, width, 1), (2 * width, 1, 1)) for part in parts]
    if weight_scale:
        inputs += [weight_scale.view((1, width, 1), (2 * width, 1, 1), at) for at in (0, width)]
    if activation_scale:
        inputs.append(activation_scale.view((count, 1, 1)))
    if quant_scale:
        inputs.append(quant_scale.view((1, width, 1)))

    def source(left: Array, right: Array, *scales: Array) -> Array:
        left, right, rest = left.astype(np.float32), right.astype(np.float32), list(scales)
        if weight_scale:
            left, right = left * rest.pop(0), right * rest.pop(0)
        if activation_scale:
            left, right = left * rest[0], right * rest[0]
        result = gated(left, right) if activate_left else gated(right, left)
        return result * rest[-1] if quant_scale else result

    scaling = " mul" * (len(inputs) - 2 + bool(activation_scale))
    formula = replace(_quantising(source, SWIGLU_INSTRUCTIONS + scaling), row_by_row="always")
    y, scale = build.result((count, width), dt.INT8), build.result((count,), dt.FLOAT32)
    rowwise(build, formula, inputs, [y], [scale])
