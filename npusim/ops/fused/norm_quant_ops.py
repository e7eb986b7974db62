"""A residual sum, its RMS norm and one or two quantisations of that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused import narrow
from npusim.ops.fused.hosted import Hosted, Read, hosted, one_of, same_dtype, timed_as
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out


def check_norm(x1: Tensor, x2: Tensor, **weights: Tensor | None) -> None:
    checks.require(x1.ndim and x1.shape[-1], "the input needs a last dimension that is not empty")
    checks.require_shape("x2", x2, x1.shape)
    same_dtype(x1=x1, x2=x2)
    for name, weight in weights.items():
        if weight:
            checks.require_shape(name, weight, x1.shape[-1:])


def normalised(x: Array, gamma: Array, beta: Array | None, epsilon: float) -> tuple[Array, Array]:
    """The RMS norm, and each row's factor."""
    factor = 1 / np.sqrt(np.square(x).mean(-1, keepdims=True) + epsilon)
    return x * factor * gamma + (0 if beta is None else beta), factor


def _launch(
    plan: Plan, inputs: list[Tensor | None], outputs: list[Tensor], is_more: object
) -> None:
    plan.launch("AddRmsNormDynamicQuant", [t and contiguous(plan, t) for t in inputs], outputs)
    if is_more:
        plan.note("Adding beta, and a second quantisation, are not timed.")


@op_with_out("aclnnAddRmsNormDynamicQuantV2", npu="npu_add_rms_norm_dynamic_quant")
def add_rms_norm_dynamic_quant(
    plan: Plan,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    smooth_scale1: Tensor | None = None,
    smooth_scale2: Tensor | None = None,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    output_mask: Sequence[bool] = (),
    y_dtype: str = "int8",
) -> Hosted:
    """Gives two quantisations, the sum, and their scales. One that is masked out has no axes."""
    smooths = {"smooth_scale1": smooth_scale1, "smooth_scale2": smooth_scale2}
    check_norm(x1, x2, gamma=gamma, beta=beta, **smooths)
    narrow.require_format(plan, "y_dtype", y_dtype, ("int8", "int4", "hifloat8", *narrow.FLOAT8))
    wanted = output_mask or (True, bool(smooth_scale2))
    checks.require(len(wanted) == 2, "output_mask must have 2 entries")
    ys = [
        narrow.new_quantised(plan, x1.shape, y_dtype) if on else plan.output((), dt.INT8)
        for on in wanted
    ]
    total = plan.output(x1.shape, x1.dtype)
    scales = [plan.output(x1.shape[:-1] if on else (), dt.FLOAT32) for on in wanted]
    _launch(plan, [x1, x2, gamma, smooth_scale1], [ys[0], total, scales[0]], beta or wanted[1])

    def compute(read: Read) -> list[Any]:
        summed = read(x1) + read(x2)
        normed = normalised(summed, read(gamma), read(beta), epsilon)[0]
        first, second = (
            narrow.quantise_rows(normed * read(t) if t else normed, y_dtype) if on else (0, 0)
            for t, on in zip(smooths.values(), wanted, strict=True)
        )
        return [first[0], second[0], summed, first[1], second[1]]

    return hosted(plan, [*ys, total, *scales], compute)


@op_with_out("aclnnAddRmsNormQuant", npu="npu_add_rms_norm_quant")
def add_rms_norm_quant(
    plan: Plan,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None = None,
    beta: Tensor | None = None,
    scales2: Tensor | None = None,
    zero_points2: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dst_type: str = "int8",
) -> Hosted:
    """Gives the norm quantised with each of two fixed scales, and the sum."""
    terms = {"scales1": scales1, "zero_points1": zero_points1}
    terms |= {"scales2": scales2, "zero_points2": zero_points2}
    check_norm(x1, x2, gamma=gamma, beta=beta, **terms)
    one_of("axis", axis, (-1,))
    narrow.require_format(plan, "dst_type", dst_type, ("int8", "hifloat8", *narrow.FLOAT8))
    ys = [narrow.new_quantised(plan, x1.shape, dst_type) for _ in range(2)]
    total = plan.output(x1.shape, x1.dtype)
    _launch(plan, [x1, x2, gamma, scales1], [ys[0], total], beta or scales2)
    timed_as(plan, "AddRmsNormDynamicQuant")

    def compute(read: Read) -> list[Any]:
        summed = read(x1) + read(x2)
        normed = normalised(summed, read(gamma), read(beta), epsilon)[0]

        def quantised(scale: Tensor, zero: Tensor | None) -> Array:
            scaled = normed / read(scale) if div_mode else normed * read(scale)
            return narrow.encode(scaled + (read(zero) if zero else 0), dst_type)

        second = quantised(scales2, zero_points2) if scales2 else 0
        return [quantised(scales1, zero_points1), second, summed]

    return hosted(plan, [*ys, total], compute)
