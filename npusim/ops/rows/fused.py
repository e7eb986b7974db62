"""Per-row quantisation, and the kernels that fuse it or a residual sum with another step."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.line_tiler import linewise
from npusim.kernels.reduction.row_tiler import Chains, RowFormula, State, rowwise
from npusim.ops import checks
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.rows.axes import add_states, require_real, total
from npusim.ops.rows.gates import SWIGLU_INSTRUCTIONS, gated, halves
from npusim.ops.rows.norms import NormRows, rms_norm, rms_rows
from npusim.program.meanings.saturation import saturate_even

_PEAK = 127


def _largest(tile: Array) -> Array:
    largest: Array = np.abs(tile).max(axis=1, keepdims=True)
    return largest


def _product(*tiles: Array) -> Array:
    return reduce(np.multiply, tiles)


def _quantised(tile: Array, largest: Array) -> Array:
    return saturate_even(tile * (_PEAK / np.where(largest == 0, 1, largest)))


def _quantising(kernel: str, source: Callable[..., Array], instructions: str) -> RowFormula:
    """Quantise what `source` makes of the tiles, in `instructions`."""
    return RowFormula(
        kernel,
        Chains(f"{instructions} abs", "max", "div muls", "mul"),
        gather=lambda *tiles: (_largest(source(*tiles)),),
        merge=lambda left, right: (np.maximum(left[0], right[0]),),
        finish=lambda largest: (largest / _PEAK,),
        apply=lambda state, *tiles: (_quantised(source(*tiles), state[0]),),
        temporaries=2,
        row_by_row="ragged",
    )


def _last_axis(plan: Plan, name: str, x: Tensor) -> NormRows:
    checks.require_tensors(**{name: x})
    checks.require(x.ndim and x.shape[-1], f"{name} must have a last dimension that is not empty")
    return NormRows(plan, name, x, x.shape[-1:])


@op_with_out("aclnnDynamicQuant")
def dynamic_quant(
    plan: Plan, x: Tensor, smooth_scales: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Gives int8 values, and the scale of each row of the last axis."""
    rows = _last_axis(plan, "x", x)
    inputs = [rows.x, *rows.weights(smooth_scales=smooth_scales)]
    formula = _quantising("DynamicQuant", _product, "mul" if smooth_scales else "")
    y, scale = plan.output(x.shape, dt.INT8), plan.output(x.shape[:-1], dt.FLOAT32)
    rowwise(plan, formula, inputs, [y], [scale])
    return y, scale


def _sum(x1: Array, x2: Array, dtype: DType) -> Array:
    """Rounded as it is stored, so that the norm is that of the sum that the caller gets."""
    return widened((x1 + x2).astype(dtype.numpy))


@op_with_out("aclnnAddRmsNorm")
def add_rms_norm(
    plan: Plan, x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the norm of the sum, each row's reciprocal root mean square, and the sum."""
    rows = rms_rows(plan, x1, gamma, None)

    def finish(squares: Array) -> State:
        return (1 / np.sqrt(squares / rows.length + epsilon),)

    def apply(state: State, a: Array, b: Array, weight: Array) -> State:
        x = _sum(a, b, x1.dtype)
        return x * finish(*state)[0] * weight, x

    formula = RowFormula(
        "AddRmsNorm",
        Chains("add mul", "add", "muls adds sqrt div", "mul*2"),
        lambda a, b, weight: (total(np.square(_sum(a, b, x1.dtype))),),
        add_states,
        finish,
        apply,
        state=(rows.working,),
        working=rows.working,
        temporaries=2,
        row_by_row="always",
    )
    inputs = [rows.x, rows.like_x("x2", x2), *rows.weights(gamma=gamma)]
    y, rstd = plan.output(x1.shape, x1.dtype), rows.new_statistic(math.nan)
    x = plan.output(x1.shape, x1.dtype)
    rowwise(plan, formula, inputs, [y, x], [rstd])
    return y, rstd, x


@op_with_out("aclnnAddRmsNormDynamicQuant")
def add_rms_norm_dynamic_quant(
    plan: Plan,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    smooth_scale: Tensor | None = None,
    epsilon: float = 1e-6,
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the norm of the sum as int8, the sum, and each row's scale."""
    rows = _last_axis(plan, "x1", x1)
    inputs = [rows.x, rows.like_x("x2", x2), *rows.weights(gamma=gamma, smooth_scale=smooth_scale)]
    kernel, x = "AddRmsNormDynamicQuant", plan.output(x1.shape, x1.dtype)
    if plan.product.vector.register_based:
        plan.note("The sum, norm and quantisation run apart on this chip, as its timings suggest.")
        first, flat = len(plan.kernels), [t.view((x.elements,)) for t in (*inputs[:2], x)]
        linewise(plan, Formula(kernel, np.add, "add"), flat[:2], flat[2:])
        inner = replace(plan, allocate_output=plan.allocate_workspace, outputs=[], reserved=[])
        y, scale = dynamic_quant(plan, rms_norm(inner, x, gamma, epsilon)[0], smooth_scale)
        plan.kernels[first:] = [replace(stage, name=kernel) for stage in plan.kernels[first:]]
        return y, x, scale

    # The norm's factor is the same all along a row, so only the scale needs it.
    def gather(a: Array, b: Array, *weights: Array) -> State:
        summed = _sum(a, b, x1.dtype)
        return total(np.square(summed)), _largest(summed * _product(*weights))

    def apply(state: State, a: Array, b: Array, *weights: Array) -> State:
        summed = _sum(a, b, x1.dtype)
        return _quantised(summed * _product(*weights), state[1]), summed

    spread = "mul*4" if smooth_scale else "mul*3"
    formula = RowFormula(
        kernel,
        Chains("add mul abs", "add max", "muls sqrt div", spread),
        gather,
        lambda left, right: (left[0] + right[0], np.maximum(left[1], right[1])),
        lambda squares, largest: (largest / np.sqrt(squares / rows.length + epsilon) / _PEAK,),
        apply,
        state=(dt.FLOAT32, dt.FLOAT32),
        row_by_row="always",
    )
    y, scale = plan.output(x1.shape, dt.INT8), plan.output(x1.shape[:-1], dt.FLOAT32)
    rowwise(plan, formula, inputs, [y, x], [scale])
    return y, x, scale


@op_with_out("aclnnDequantSwigluQuant")
def dequant_swiglu_quant(
    plan: Plan,
    x: Tensor,
    weight_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    quant_scale: Tensor | None = None,
    activate_left: bool = False,
) -> tuple[Tensor, Tensor]:
    """Scale `x` by column and by row, apply SwiGLU, scale by column, and quantise each row."""
    require_real(plan, "x", x)
    parts, shape = halves(plan, x, -1)
    count, width = parts[0].shape
    checks.require(width, "x must have a last dimension that is not empty")

    def scale_of(name: str, tensor: Tensor, elements: int) -> Tensor:
        require_real(plan, name, tensor, floating=True)
        checks.require(tensor.elements == elements, f"{name} must have {elements} elements")
        return contiguous(plan, tensor).view((1, elements, 1))

    inputs = [part.view((count, width, 1), (2 * width, 1, 1)) for part in parts]
    if weight_scale:
        columns = scale_of("weight_scale", weight_scale, 2 * width)
        inputs += [columns.narrow(1, start, width) for start in (0, width)]
    if activation_scale:
        inputs.append(scale_of("activation_scale", activation_scale, count).view((count, 1, 1)))
    if quant_scale:
        inputs.append(scale_of("quant_scale", quant_scale, width))

    def source(left: Array, right: Array, *scales: Array) -> Array:
        left, right, rest = left.astype(np.float32), right.astype(np.float32), list(scales)
        if weight_scale:
            left, right = left * rest.pop(0), right * rest.pop(0)
        if activation_scale:
            left, right = left * rest[0], right * rest[0]
        result = gated(left, right) if activate_left else gated(right, left)
        return result * rest[-1] if quant_scale else result

    scaling = " mul" * (len(inputs) - 2 + bool(activation_scale))
    formula = _quantising("DequantSwigluQuant", source, SWIGLU_INSTRUCTIONS + scaling)
    y, scale = plan.output(shape, dt.INT8), plan.output(shape[:-1], dt.FLOAT32)
    rowwise(plan, replace(formula, row_by_row="always"), inputs, [y], [scale])
    return y, scale
