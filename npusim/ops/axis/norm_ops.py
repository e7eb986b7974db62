"""Layer norm, RMS norm and their gradients, per-row quantisation, and their fused forms."""

import math
from collections.abc import Sequence
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType, working_dtype
from npusim.base.tensor import Shape, Tensor
from npusim.ops import checks
from npusim.ops.axis.axes import fill, reduced, require_real
from npusim.ops.call_plan import Plan
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out


class _Norm:
    """The operands of a norm over the last axes, checked, and flattened to rows."""

    def __init__(self, plan: Plan, name: str, x: Tensor, normalized: Sequence[int]) -> None:
        require_real(plan, name, x, floating=True)
        self._plan, self._given = plan, x
        self.normalized: Shape = tuple(normalized)
        self._first = x.ndim - len(self.normalized)
        checks.require(
            self.normalized and x.shape[self._first :] == self.normalized,
            f"{name} has shape {list(x.shape)}, which must end with {list(self.normalized)}",
        )
        self.count, self.length = math.prod(x.shape[: self._first]), math.prod(self.normalized)
        self.x = contiguous(plan, x).view((self.count, self.length))

    def like_x(self, name: str, tensor: Tensor) -> Tensor:
        return self._operand(name, tensor, self._given.shape)

    def weights(self, **given: Tensor | None) -> list[Tensor | None]:
        return [t and self._operand(name, t, self.normalized) for name, t in given.items()]

    def statistic(self, name: str, tensor: Tensor) -> Tensor:
        checks.require_tensors(**{name: tensor})
        checks.require(tensor.elements == self.count, f"{name} must have {self.count} elements")
        return self._operand(name, tensor, tensor.shape)

    def new_statistic(self, empty: float, dtype: DType | None = None) -> Tensor:
        axes = range(self._first, self._given.ndim)
        dtype = dtype or working_dtype(self._given.dtype)
        result = reduced(self._plan, self._given, axes, True, dtype)
        if not self.length:
            fill(self._plan, result, empty)
        return result

    def new_gradient(self, dtype: DType, is_wanted: bool = True) -> Tensor:
        """A tensor for a weight's gradient, filled with zeros if there are no rows."""
        result = (self._plan.output if is_wanted else self._plan.temporary)(self.normalized, dtype)
        if not self.count:
            fill(self._plan, result, 0)
        return result

    def launch(self, *args: Any, **attributes: Any) -> None:
        if self.x.elements:
            self._plan.launch(*args, **attributes)

    def _operand(self, name: str, tensor: Tensor, expected: Shape) -> Tensor:
        require_real(self._plan, name, tensor, floating=True)
        checks.require_shape(name, tensor, expected)
        return contiguous(self._plan, tensor)


@op_with_out("aclnnLayerNorm", aten="native_layer_norm")
def layer_norm(
    plan: Plan,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    statistics_dtype: DType | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the result, and each row's mean and reciprocal standard deviation.

    Those two are of the dtype computed in, unless `statistics_dtype` asks for the input's.
    """
    rows = _Norm(plan, "input", input, normalized_shape)
    kept = dt.dtype_of(statistics_dtype or working_dtype(input.dtype))
    cause = f"statistics_dtype is {kept}; use {input.dtype}, as the input is, or leave it out"
    checks.require(kept in (input.dtype, working_dtype(input.dtype)), cause)
    inputs = [rows.x, *rows.weights(weight=weight, bias=bias)]
    y = plan.output(input.shape, input.dtype)
    results = y, rows.new_statistic(0, kept), rows.new_statistic(math.nan, kept)
    rows.launch("LayerNormV3", inputs, results, epsilon=eps)
    return results


@op_with_out("aclnnLayerNormBackward", aten="native_layer_norm_backward")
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
    rows = _Norm(plan, "input", input, normalized_shape)
    inputs = [rows.like_x("grad_out", grad_out), rows.x]
    inputs += [rows.statistic("rstd", rstd), rows.statistic("mean", mean)]
    dx = dgamma = dbeta = None
    if output_mask[0]:
        dx = plan.output(input.shape, input.dtype)
        rows.launch("LayerNormXBackpropV3", [*inputs, *rows.weights(weight=weight)], [dx])
    if any(output_mask[1:]):
        dtype = (weight or input).dtype
        dgamma, dbeta = (rows.new_gradient(dtype, is_wanted) for is_wanted in output_mask[1:])
        rows.launch("LayerNormBetaGammaBackpropV2", inputs, [dgamma, dbeta])
    return dx, dgamma if output_mask[1] else None, dbeta if output_mask[2] else None


def _rms_rows(plan: Plan, x: Tensor, gamma: Tensor | None, shape: Sequence[int] | None) -> _Norm:
    checks.require_tensors(x=x, gamma=gamma or x)
    return _Norm(plan, "x", x, shape or (gamma.shape if gamma else x.shape[-1:]))


@op_with_out("aclnnRmsNorm", aten="_fused_rms_norm", npu="npu_rms_norm")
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
    rows = _rms_rows(plan, x, gamma, normalized_shape)
    inputs = [rows.x, *rows.weights(gamma=gamma)]
    results = plan.output(x.shape, x.dtype), rows.new_statistic(math.nan)
    rows.launch("RmsNorm", inputs, results, epsilon=epsilon)
    return results


@op_with_out("aclnnRmsNormGrad", aten="_fused_rms_norm_backward")
def rms_norm_grad(
    plan: Plan,
    dy: Tensor,
    x: Tensor,
    rstd: Tensor,
    gamma: Tensor | None = None,
    normalized_shape: Sequence[int] | None = None,
    output_mask: Sequence[bool] = (True, True),
    *,
    dgamma_dtype: DType | None = None,
) -> tuple[Tensor | None, ...]:
    """Gives the gradients of `x` and of `gamma`, or None for those masked out."""
    checks.require(len(output_mask) == 2, "output_mask must have 2 entries")
    rows = _rms_rows(plan, x, gamma, normalized_shape)
    inputs = [rows.like_x("dy", dy), rows.x, rows.statistic("rstd", rstd)]
    dx = plan.output(x.shape, x.dtype) if output_mask[0] else None
    dtype = dt.dtype_of(dgamma_dtype or (gamma or x).dtype)
    checks.require(dtype.kind == "float", f"dgamma_dtype is {dtype}; use a floating-point dtype")
    dgamma = rows.new_gradient(dtype) if output_mask[1] else None
    wanted = tuple(map(bool, output_mask))
    rows.launch("RmsNormGrad", [*inputs, *rows.weights(gamma=gamma)], [dx, dgamma], wanted=wanted)
    return dx, dgamma


def _last_axis(plan: Plan, name: str, x: Tensor) -> _Norm:
    checks.require_tensors(**{name: x})
    checks.require(x.ndim and x.shape[-1], f"{name} must have a last dimension that is not empty")
    return _Norm(plan, name, x, x.shape[-1:])


@op_with_out("aclnnDynamicQuant")
def dynamic_quant(
    plan: Plan, x: Tensor, smooth_scales: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Gives int8 values, and the scale of each row of the last axis."""
    rows = _last_axis(plan, "x", x)
    inputs = [rows.x, *rows.weights(smooth_scales=smooth_scales)]
    results = plan.output(x.shape, dt.INT8), plan.output(x.shape[:-1], dt.FLOAT32)
    rows.launch("DynamicQuant", inputs, results)
    return results


@op_with_out("aclnnAddRmsNorm", npu="npu_add_rms_norm")
def add_rms_norm(
    plan: Plan, x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the norm of the sum, each row's reciprocal root mean square, and the sum."""
    rows = _rms_rows(plan, x1, gamma, None)
    inputs = [rows.x, rows.like_x("x2", x2), *rows.weights(gamma=gamma)]
    y, rstd = plan.output(x1.shape, x1.dtype), rows.new_statistic(math.nan)
    x = plan.output(x1.shape, x1.dtype)
    rows.launch("AddRmsNorm", inputs, [y, rstd, x], epsilon=epsilon)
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
    x, y = plan.output(x1.shape, x1.dtype), plan.output(x1.shape, dt.INT8)
    results = y, x, plan.output(x1.shape[:-1], dt.FLOAT32)
    rows.launch("AddRmsNormDynamicQuant", inputs, results, epsilon=epsilon)
    return results
