"""MX quantisation: narrow floats that share a power of two in each block."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, Tensor, axis_of
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused import narrow
from npusim.ops.fused.hosted import Hosted, Read, group_ends, hosted, one_of, timed_as, unmodelled
from npusim.ops.fused.norm_quant_ops import check_norm, normalised
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out

BLOCK = 32
# A scale is stored as its exponent plus this, and the code above the largest is NaN.
_BIAS, _NAN = 127, 255
# The vendor's number for a 4-bit float, by which the kernels know one.
_FOUR_BITS = 40


class _Rule(NamedTuple):
    format: str
    mode: str
    # The value that a block's peak must not pass once scaled, or 0 to let it saturate.
    ceiling: float

    def quantise(self, values: Array, sizes: dict[int, int]) -> tuple[Array, Array]:
        """The codes, and each block's scale."""
        peaks = narrow.block_peaks(values, sizes).astype(np.float64)
        if self.ceiling:
            exponents = np.ceil(np.log2(peaks / self.ceiling))
        else:
            exponents = np.floor(np.log2(peaks)) - int(np.log2(narrow.LARGEST[self.format]))
        exponents = np.where(np.isfinite(peaks), exponents.clip(-_BIAS, _BIAS), np.nan)
        scaled = values / narrow.spread(np.exp2(exponents), sizes, values.shape)
        scales = np.nan_to_num(exponents + _BIAS, nan=_NAN).astype(np.uint8)
        return narrow.encode(scaled, self.format, self.mode), scales

    def along(self, values: Array, axis: int, size: int = BLOCK) -> tuple[Array, Array]:
        codes, scales = self.quantise(values, {axis: size})
        return codes, _paired(scales, axis)

    def launch(self, plan: Plan, kernel: str, inputs: list[Tensor | None], *out: Tensor) -> None:
        dense = [tensor and contiguous(plan, tensor) for tensor in inputs]
        plan.launch(kernel, dense, out, dst_type=_FOUR_BITS * (self.format in narrow.FLOAT4))

    def results(self, plan: Plan, x: Tensor, axis: int, size: int = BLOCK) -> list[Tensor]:
        checks.require(x.elements, "the input is empty")
        return [
            narrow.new_quantised(plan, x.shape, self.format),
            _scales(plan, x.shape, axis, size),
        ]


def _rule(plan: Plan, format: str, mode: str, algorithm: int, largest: float | None = 0) -> _Rule:
    narrow.require_format(plan, "dst_type", format, narrow.FLOAT8 + narrow.FLOAT4)
    is_wide = format in narrow.FLOAT8
    one_of("round_mode", mode, ("rint",) if is_wide else ("rint", "floor", "round"))
    one_of("scale_alg", algorithm, (0, 1) if is_wide else (0, 2) if "e2m1" in format else (0,))
    unmodelled("unless scale_alg is 2", dst_type_max=algorithm != 2 and largest)
    return _Rule(format, mode, (largest or narrow.LARGEST[format]) if algorithm else 0)


def _scales(plan: Plan, shape: Shape, axis: int, size: int = BLOCK) -> Tensor:
    return plan.output((*narrow.blocked_shape(shape, {axis: 2 * size}), 2), dt.UINT8)


def _paired(scales: Array, axis: int) -> Array:
    """The scales of two blocks that follow one another lie side by side, in a new last axis."""
    last = np.moveaxis(scales, axis, -1)
    last = np.pad(last, [(0, 0)] * (last.ndim - 1) + [(0, last.shape[-1] % 2)])
    return np.moveaxis(last.reshape(*last.shape[:-1], -1, 2), -2, axis % scales.ndim)


@op_with_out("aclnnDynamicMxQuant", npu="npu_dynamic_mx_quant")
def dynamic_mx_quant(
    plan: Plan,
    input: Tensor,
    *,
    axis: int = -1,
    round_mode: str = "rint",
    dst_type: str = "float4_e2m1",
    block_size: int = BLOCK,
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
) -> Hosted:
    """Gives the codes, and the scales as bytes of float8_e8m0."""
    rule, axis = (
        _rule(plan, dst_type, round_mode, scale_alg, dst_type_max),
        axis_of(axis, input.ndim),
    )
    is_valid = block_size in range(BLOCK, 1025, BLOCK)
    checks.require(is_valid, f"block_size is {block_size}; use a multiple of 32, up to 1024")
    results = rule.results(plan, input, axis, block_size)
    rule.launch(plan, "DynamicMxQuant", [input], *results)
    return hosted(plan, results, lambda read: rule.along(read(input), axis, block_size))


@op_with_out("aclnnDynamicMxQuantWithDualAxis", npu="npu_dynamic_mx_quant_with_dual_axis")
def dual_axis(
    plan: Plan,
    input: Tensor,
    *,
    round_mode: str = "rint",
    dst_type: str = "float4_e2m1",
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
) -> Hosted:
    """Gives codes and scales along the last axis, and then along the one before."""
    rule, results = _rule(plan, dst_type, round_mode, scale_alg, dst_type_max), []
    for axis in (-1, -2):
        results += rule.results(plan, input, axis)
        rule.launch(plan, "DynamicMxQuant", [input], *results[-2:])
    timed_as(plan, "one DynamicMxQuant for each axis")
    return hosted(
        plan, results, lambda read: rule.along(read(input), -1) + rule.along(read(input), -2)
    )


@op_with_out("aclnnDynamicBlockMxQuant", npu="npu_dynamic_block_mx_quant")
def square_blocks(
    plan: Plan,
    input: Tensor,
    *,
    round_mode: str = "rint",
    dst_type: str = "float4_e2m1",
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
) -> Hosted:
    """Blocks are 32 by 32. Gives the codes, and the scales for each row and for each column."""
    one_of("scale_alg", scale_alg, (0, 2))
    rule = _rule(plan, dst_type, round_mode, scale_alg, dst_type_max)
    results = [*rule.results(plan, input, -1), _scales(plan, input.shape, -2)]
    rule.launch(plan, "DynamicMxQuant", [input], *results[:2])
    timed_as(plan, "DynamicMxQuant")

    def compute(read: Read) -> list[Array]:
        codes, scales = rule.quantise(read(input), {-1: BLOCK, -2: BLOCK})
        rows, columns = (narrow.spread(scales, {axis: BLOCK}, input.shape) for axis in (-2, -1))
        return [codes, _paired(rows, -1), _paired(columns, -2)]

    return hosted(plan, results, compute)


@op_with_out("aclnnGroupedDynamicMxQuant", npu="npu_grouped_dynamic_mx_quant")
def grouped(
    plan: Plan,
    x: Tensor,
    group_index: Sequence[int],
    *,
    round_mode: str = "rint",
    dst_type: str = "float8_e5m2",
    blocksize: int = BLOCK,
    scale_alg: int = 0,
    dst_type_max: float = 0.0,
) -> Hosted:
    """Blocks run down the rows, and start afresh where each group of `group_index` ends."""
    rule, (rows, columns) = _rule(plan, dst_type, round_mode, scale_alg, dst_type_max), x.shape
    one_of("blocksize", blocksize, (BLOCK,))
    ends = group_ends(plan, "group_index", group_index, max(1, len(group_index)), rows)
    checks.require(ends[-1] == rows, f"group_index must end with the {rows} rows of x")
    y = narrow.new_quantised(plan, x.shape, dst_type)
    scales = plan.output((rows // (2 * BLOCK) + len(ends), columns, 2), dt.UINT8)
    rule.launch(plan, "DynamicMxQuant", [x], y)
    timed_as(plan, "DynamicMxQuant")

    def compute(read: Read) -> list[Array]:
        codes, exponents = np.zeros(y.shape, y.dtype.numpy), np.zeros(scales.shape, np.uint8)
        for group, (start, end) in enumerate(pairwise((0, *ends))):
            if end > start:
                own, pairs = rule.along(read(x.narrow(0, start, end - start)), 0)
                codes[start:end] = own.reshape(end - start, -1)
                exponents[start // (2 * BLOCK) + group :][: len(pairs)] = pairs
        return [codes, exponents]

    return hosted(plan, [y, scales], compute)


@op_with_out("aclnnAddRmsNormDynamicMxQuant", npu="npu_add_rms_norm_dynamic_mx_quant")
def add_norm(
    plan: Plan,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    scale_alg: int = 0,
    round_mode: str = "rint",
    dst_type: str = "float4_e2m1",
) -> Hosted:
    """Gives the codes of the norm, the sum, the scales, and each row's factor."""
    rule = _rule(plan, dst_type, round_mode, scale_alg)
    check_norm(x1, x2, gamma=gamma, beta=beta)
    (y, scales), total = rule.results(plan, x1, -1), plan.output(x1.shape, x1.dtype)
    rule.launch(plan, "AddRmsNormDynamicMxQuant", [x1, x2, gamma, beta], y, scales, total)

    def compute(read: Read) -> list[Array]:
        summed = read(x1) + read(x2)
        normed, factor = normalised(summed, read(gamma), read(beta), epsilon)
        codes, exponents = rule.along(normed.astype(x1.dtype.numpy).astype(np.float32), -1)
        return [codes, summed, exponents, factor]

    return hosted(plan, [y, total, scales, plan.output((*x1.shape[:-1], 1), dt.FLOAT32)], compute)


@op_with_out("aclnnRmsNormDynamicMxQuant", npu="npu_rms_norm_dynamic_mx_quant")
def norm(
    plan: Plan,
    x: Tensor,
    gamma: Tensor,
    *,
    beta: Tensor | None = None,
    epsilon: float = 1e-6,
    scale_alg: int = 0,
    round_mode: str = "rint",
    dst_type: str = "float4_e2m1",
) -> Hosted:
    """Gives the codes of the norm, the scales, and each row's factor."""
    rule = _rule(plan, dst_type, round_mode, scale_alg)
    check_norm(x, x, gamma=gamma, beta=beta)
    results = [*rule.results(plan, x, -1), plan.output((*x.shape[:-1], 1), dt.FLOAT32)]
    between = plan.temporary(x.shape, x.dtype)
    plan.launch("RmsNorm", [contiguous(plan, x), contiguous(plan, gamma)], [between, results[2]])
    rule.launch(plan, "DynamicMxQuant", [between], *results[:2])
    timed_as(plan, "RmsNorm and DynamicMxQuant")

    def compute(read: Read) -> list[Array]:
        normed, factor = normalised(read(x), read(gamma), read(beta), epsilon)
        return [*rule.along(normed.astype(x.dtype.numpy).astype(np.float32), -1), factor]

    return hosted(plan, results, compute)
