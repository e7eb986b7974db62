"""Quantising with given scales, by row or by block, and packing 4-bit weights."""

from collections.abc import Sequence
from math import prod

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, axis_of
from npusim.ops import checks
from npusim.ops.axis.norm_ops import dynamic_quant
from npusim.ops.call_plan import Plan
from npusim.ops.fused import narrow
from npusim.ops.fused.hosted import (
    Hosted,
    Read,
    group_ends,
    hosted,
    one_of,
    same_dtype,
    stand_in,
    timed_as,
    unmodelled,
)
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out

_BYTES = ("int8", "hifloat8", *narrow.FLOAT8)


@op_with_out("aclnnDynamicQuantV4", npu="npu_dynamic_quant")
def quantise_rows(
    plan: Plan,
    x: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    group_index: Sequence[int] | None = None,
    dst_type: str = "int8",
    quant_mode: str = "pertoken",
) -> Sequence[Tensor]:
    """With `group_index`, the ends of groups of rows, `smooth_scales` has a row for each group."""
    narrow.require_format(plan, "dst_type", dst_type, (*_BYTES, "int4"))
    unmodelled("other than 'pertoken'", quant_mode=quant_mode != "pertoken")
    same_dtype(x=x, smooth_scales=smooth_scales)
    if dst_type == "int8" and group_index is None:
        return dynamic_quant(plan, x, smooth_scales)
    rows, width = prod(x.shape[:-1]), x.shape[-1]
    ends, smooth = (rows,), smooth_scales and contiguous(plan, smooth_scales)
    if smooth:
        groups = () if group_index is None else smooth.shape[:1]
        checks.require_shape("smooth_scales", smooth, (*groups, width))
    if group_index is not None:
        checks.require(smooth and smooth.elements, "group_index needs smooth_scales")
        ends = group_ends(plan, "group_index", group_index, groups[0], rows)  # type: ignore[assignment]
        checks.require(ends[-1] == rows, f"group_index must end with the {rows} rows of x")
    results = (
        narrow.new_quantised(plan, x.shape, dst_type),
        plan.output(x.shape[:-1], dt.FLOAT32),
    )
    plan.launch("DynamicQuant", [contiguous(plan, x), smooth and smooth.view((width,))], results)
    plan.note("It is timed as for int8, with one row of smooth_scales.")

    def compute(read: Read) -> tuple[Array, Array]:
        values = read(x).reshape(rows, width)
        if smooth_scales:
            values = values * read(smooth_scales).reshape(-1, width).repeat(np.diff((0, *ends)), 0)
        return narrow.quantise_rows(values, dst_type)

    return hosted(plan, results, compute)


@op_with_out("aclnnDynamicBlockQuant", npu="npu_dynamic_block_quant")
def quantise_blocks(
    plan: Plan,
    x: Tensor,
    *,
    min_scale: float = 0.0,
    round_mode: str = "rint",
    dst_type: str = "int8",
    row_block_size: int = 1,
    col_block_size: int = 128,
) -> Hosted:
    """Gives the codes, and a float32 scale for each block, which is at most 1 / `min_scale`."""
    narrow.require_format(plan, "dst_type", dst_type, _BYTES)
    one_of("round_mode", round_mode, ("round" if dst_type == "hifloat8" else "rint",))
    is_general = plan.product.multiplies(dt.FLOAT8_E4M3)
    one_of("row_block_size", row_block_size, (1, 64, 128, 256, 512) if is_general else (1,))
    one_of("col_block_size", col_block_size, (64, 128, 192, 256) if is_general else (128,))
    checks.require(x.elements and min_scale >= 0, "x must not be empty, nor min_scale negative")
    sizes = {-2: row_block_size, -1: col_block_size}
    y = narrow.new_quantised(plan, x.shape, dst_type)
    scale = plan.output(narrow.blocked_shape(x.shape, sizes), dt.FLOAT32)
    plan.launch("DynamicQuant", [contiguous(plan, x)], [y])
    timed_as(plan, "DynamicQuant")

    def compute(read: Read) -> list[Array]:
        scales = narrow.block_peaks(read(x), sizes) / np.float32(narrow.LARGEST[dst_type])
        scales = np.minimum(scales, 1 / min_scale) if min_scale else scales
        return [narrow.encode(read(x) / narrow.spread(scales, sizes, x.shape), dst_type), scales]

    return hosted(plan, [y, scale], compute)


@op_with_out("aclnnQuantize", npu="npu_quantize")
def quantise(
    plan: Plan,
    self: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    dtype: str = "int8",
    axis: int = 1,
    div_mode: bool = True,
) -> Hosted:
    """`self / scales + zero_points` along `axis`, or `self * scales + ...` without `div_mode`."""
    narrow.require_format(
        plan, "dtype", dtype, _BYTES + (("uint8", "int32") if div_mode else ("int4",))
    )
    along = axis_of(axis, self.ndim) if scales.elements > 1 else 0
    for name, term in (("scales", scales), ("zero_points", zero_points)):
        fits = not term or term.elements in (1, self.shape[along])
        checks.require(fits, f"{name} must have 1 element, or the {self.shape[along]} along axis")
    y = narrow.new_quantised(plan, self.shape, dtype)
    terms = [t and stand_in(plan, t, (scales.elements,)) for t in (scales, zero_points)]
    codes = stand_in(plan, y, self.shape, dt.INT8 if dtype == "int4" else None)
    plan.launch("AscendQuantV2", [contiguous(plan, self), *terms], [codes])
    if div_mode:
        timed_as(plan, "AscendQuantV2")

    def compute(read: Read) -> list[Array]:
        shape = (-1, *(1,) * (self.ndim - 1 - along))
        scaled = (np.divide if div_mode else np.multiply)(read(self), read(scales).reshape(shape))
        shift = read(zero_points).reshape(shape).astype(np.float32) if zero_points else 0
        return [narrow.encode(scaled + shift, dtype)]

    return hosted(plan, [y], compute)


@op_with_out("aclnnConvertWeightToINT4Pack", npu="npu_convert_weight_to_int4pack")
def pack_int4(plan: Plan, weight: Tensor, inner_k_tiles: int = 0) -> Hosted:
    """Eight values of the last axis go into each int32, the first in its lowest bits."""
    one_of("inner_k_tiles", inner_k_tiles, (0,))
    packed = narrow.new_quantised(plan, weight.shape, "int4")
    plan.launch("MemcpyDeviceToHost", [weight], [])
    plan.launch("MemcpyHostToDevice", [], [packed])
    plan.note("The host is taken to pack the weights; only the copies each way are timed.")
    return hosted(plan, [packed], lambda read: [narrow.encode(read(weight), "int4")])
