"""The Elewise types that quantise with a given scale: one for the tensor, or one per channel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, widened
from npusim.base.tensor import Tensor
from npusim.ops import checks
from npusim.ops.atb import rules
from npusim.ops.atb.rules import Combinations, ElewiseError, Status
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, contiguous, launch_into
from npusim.ops.promotion import HALVES, converted
from npusim.ops.registry import op
from npusim.program.meanings.saturation import half, lowest_int8, saturate_even

_ALIGNMENT = 32


@op("ELEWISE_QUANT")
def quant(
    plan: Plan,
    x: Tensor,
    input_scale: float = 1.0,
    input_offset: int = 0,
    out_tensor_type: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    on_950 = rules.uses_aclnn(plan.product)
    scale = rules.number("input_scale", input_scale, float)
    offset = rules.number("input_offset", input_offset, int)
    rules.check_inputs(plan, "ELEWISE_QUANT", [(d,) for d in HALVES[: 1 + on_950]], x=x)
    factor, addend = (widened(converted(value, x.dtype)) for value in (scale, offset))
    dtype = rules.quantised_dtype(plan, out_tensor_type, out)
    if on_950:
        wanted = rules.wanted_dtype(out_tensor_type) or dtype
        is_offered = wanted is dtype and (x.dtype, dtype) != (dt.BFLOAT16, dt.INT8)
        offered = "it gives 8-bit floats, or int8 from float16"
        cause = f"ELEWISE_QUANT does not turn {x.dtype} into {wanted}; {offered}"
        rules.require(is_offered, "setup", Status.INVALID_TENSOR_INI_MATCH, cause)
    else:
        _check_rows(plan, x)
    out, dense = rules.output(plan, out, x.shape, dtype), contiguous(plan, x)
    lowest = lowest_int8(plan.product)

    def in_float32(tile: Array) -> Array:
        return saturate_even(tile * factor + addend, dtype)

    def in_float16(tile: Array) -> Array:
        return saturate_even(half(half(tile * factor) + addend), dtype, lowest)

    kernel, meaning = ("AscendQuantV3", in_float32) if on_950 else ("Quant", in_float16)
    return launch_into(plan, kernel, [dense], out, meaning)


def _check_rows(plan: Plan, x: Tensor) -> None:
    row, longest = x.shape[-1], plan.product.vector.unified_buffer_bytes // 4
    cause = f"the last dimension of x is {row}; on {plan.product.name} it must be"
    aligned = row % _ALIGNMENT == 0
    rules.require(aligned, "infer_shape", Status.INVALID_TENSOR_DIM, f"{cause} a multiple of 32")
    rules.require(row <= longest, "setup", Status.INVALID_PARAM, f"{cause} at most {longest}")


@op("ELEWISE_QUANT_PER_CHANNEL")
def quant_per_channel(
    plan: Plan, x: Tensor, scale: Tensor, offset: Tensor | None = None, out: Tensor | None = None
) -> Tensor:
    combinations = [(dtype, dtype, dt.INT8) for dtype in HALVES]
    inputs = _channel_inputs(plan, "ELEWISE_QUANT_PER_CHANNEL", combinations, x, scale, offset)
    out = rules.output(plan, out, x.shape, dt.INT8)
    is_single, lowest = scale.elements == 1, lowest_int8(plan.product)
    if plan.product.library.needs_aligned_channels:
        role, count = ("x", x.elements) if is_single else ("scale", scale.elements)
        cause = f"{role} has {count} elements; on {plan.product.name} use a multiple of 32"
        rules.require(count % _ALIGNMENT == 0, "setup", Status.INVALID_PARAM, cause)
    dense, *parameters = (contiguous(plan, tensor) for tensor in inputs)

    def by_reciprocal(tile: Array, scales: Array) -> Any:
        return tile * (half(1 / scales) if x.dtype is dt.FLOAT16 else 1 / scales)

    scaled: Callable[[Array, Array], Any]
    if rules.uses_aclnn(plan.product):
        inverse = plan.temporary(scale.shape, scale.dtype)
        plan.launch("Reciprocal", parameters[:1], [inverse], np.reciprocal)
        parameters = [inverse, *(as_dtype(plan, offsets, x.dtype) for offsets in parameters[1:])]
        kernel, scaled = "AscendQuantV3", np.multiply
    else:
        kernel, scaled = "QuantPerChannel", by_reciprocal if is_single else np.divide

    def function(tile: Array, scales: Array, offsets: Array | int = 0) -> Array:
        return saturate_even(half(half(scaled(tile, scales)) + offsets), lowest=lowest)

    return launch_into(plan, kernel, [dense, *parameters], out, function)


@op("ELEWISE_DEQUANT_PER_CHANNEL")
def dequant_per_channel(
    plan: Plan, x: Tensor, scale: Tensor, offset: Tensor | None = None, out: Tensor | None = None
) -> Tensor:
    combinations = [(dt.INT8, dt.FLOAT16, dt.INT8)]
    inputs = _channel_inputs(plan, "ELEWISE_DEQUANT_PER_CHANNEL", combinations, x, scale, offset)
    out = rules.output(plan, out, x.shape, dt.FLOAT16)
    dense, *parameters = (contiguous(plan, tensor) for tensor in inputs)

    def function(tile: Array, scales: Array, offsets: Array | int = 0) -> Any:
        return (tile.astype(np.float32) - offsets) * scales

    return launch_into(plan, "DequantPerChannel", [dense, *parameters], out, function)


def _channel_inputs(
    plan: Plan, name: str, dtypes: Combinations, x: Tensor, scale: Tensor, offset: Tensor | None
) -> list[Tensor]:
    """The checked inputs, without an offset that has no elements."""
    inputs = {"x": x, "scale": scale}
    if offset is not None:
        checks.require_tensors(offset=offset)
        inputs |= {"offset": offset} if offset.elements else {}
    rules.check_inputs(plan, name, dtypes, **inputs)
    status = Status.INVALID_TENSOR_DIM
    if scale.elements > 1 and scale.shape != x.shape[-scale.ndim :]:
        cause = (
            f"scale has shape {list(scale.shape)}; it must have one element, or the last "
            f"dimensions of x, which is {list(x.shape)}"
        )
        status = Status.INVALID_TENSOR_DIM_NUM if scale.ndim > x.ndim else status
    elif (shape := inputs.get("offset", scale).shape) != scale.shape:
        cause = f"offset has shape {list(shape)}; it must have {list(scale.shape)}, or be empty"
    else:
        return list(inputs.values())
    if rules.uses_aclnn(plan.product):
        raise ElewiseError(cause, status, "infer_shape")
    raise ElewiseError(cause, Status.RT_FAIL, "setup")
