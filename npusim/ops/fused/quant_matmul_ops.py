"""Matmuls of quantised operands or weights, and the batched matmul that transposes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, ceil_div
from npusim.kernels.matmul.cube_core import unpacked
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.cube.matmul_ops import quant_matmul, readable
from npusim.ops.fused import factors
from npusim.ops.fused.factors import Factor, by_element, scaled_product
from npusim.ops.fused.hosted import Hosted, Read, hosted, one_of, same_dtype, stand_in, unmodelled
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.program.meanings.fixpipe import OFFSET_SHIFT

BLOCK_NOTE = "The cube applies scales by block as it multiplies; they are not timed."
# With 4-bit weights, the kernel takes this from each int8, and the caller's offset puts it back.
A8W4_SHIFT = 8


@op_with_out("aclnnQuantMatmulV5", npu="npu_quant_matmul")
def quantised_matmul(
    plan: Plan,
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    offset: Tensor | None = None,
    pertoken_scale: Tensor | None = None,
    bias: Tensor | None = None,
    output_dtype: str = "int8",
    x1_dtype: str | None = None,
    x2_dtype: str | None = None,
    pertoken_scale_dtype: str | None = None,
    scale_dtype: str | None = None,
    group_sizes: Sequence[int] = (0, 0, 0),
    weight_nz: bool = False,
) -> Tensor | Hosted:
    """`x1 @ x2`, scaled by column and by row, or by blocks of `group_sizes` (m, n and k)."""
    left, right = Factor.of(plan, "x1", x1, x1_dtype), Factor.of(plan, "x2", x2, x2_dtype)
    one_of("output_dtype", output_dtype, ("int8", "int32", "float16", "bfloat16", "float32"))
    checks.require(len(group_sizes) == 3, "group_sizes must have 3 entries")
    is_mx = bool(factors.scale_format("scale", scale, scale_dtype))
    by_row = factors.scale_format("pertoken_scale", pertoken_scale, pertoken_scale_dtype)
    a, b = factors.cube_operands(plan, left, right)
    dtype, rows, columns = dt.dtype_of(output_dtype), a.shape[-2], b.shape[-1]
    factors.require_scale("scale", scale.shape, right.shape, -2, is_mx)
    if pertoken_scale:
        factors.require_scale("pertoken_scale", pertoken_scale.shape, left.shape, -1, bool(by_row))
        checks.require(
            dtype.kind == "float", f"with pertoken_scale, output_dtype cannot be {dtype}"
        )
    is_blocked = scale.ndim > 1 and scale.elements > columns
    is_a8w4 = (left.format, right.format) == ("int8", "int4")
    is_by_row = not pertoken_scale or pertoken_scale.shape[1:] in ((), (1,))
    checks.require(is_by_row or not is_a8w4, "with int4 weights, pertoken_scale must be by row")
    takes_offset = dtype is dt.INT8 or right.format == "int4"
    checks.require(takes_offset or not offset, "offset needs an int8 output or int4 weights")
    for name, term in (("bias", bias), ("offset", offset)):
        checks.require(not term or term.shape[-1:] in ((1,), (columns,)), f"{name} does not fit x2")
    is_simple = all(not t or t.shape == (n,) for t, n in ((pertoken_scale, rows), (bias, columns)))
    is_simple &= left.is_plain and x1.dtype is x2.dtype and scale.ndim == 1
    if is_simple and dtype.kind == "float" and not weight_nz:
        return quant_matmul(plan, x1, x2, scale, pertoken_scale, bias, dtype)

    batch = checks.broadcast_shape(*(t.view(t.shape[:-2]) for t in (a, b)))
    out = plan.output((*batch, rows, columns), dtype)
    terms = [t and stand_in(plan, t, (n,)) for t, n in ((scale, columns), (pertoken_scale, rows))]
    if is_mx or (is_blocked and a.dtype.kind == "float"):
        plan.note(BLOCK_NOTE)
        terms = [None, None]
    elif is_blocked:
        plan.note("Scales for groups of rows are timed as one scale for each column.")
    inputs = [a, b, *terms, bias and stand_in(plan, bias, (columns,))]
    plan.launch("QuantBatchMatmulV3", inputs, [out], fractal=(False, weight_nz))

    def compute(read: Read) -> list[Any]:
        x, w, (m, n, k) = left.values(read), right.values(read), group_sizes
        if dtype is dt.INT32:
            return [scaled_product(x, w, 1, 1, read(bias))]
        across = by_element(read(scale), w.shape, -2, (k, n))
        down = by_element(read(pertoken_scale), x.shape, -1, (m, k)) if pertoken_scale else 1
        shift: Any = read(offset) if offset else 0
        if is_a8w4:
            sums = scaled_product(x.astype(np.int16) - A8W4_SHIFT, w, 1, across, None)
            return [(sums + shift) * down + (read(bias) if bias else 0)]
        if offset and offset.ndim > 1:
            w, shift = w - by_element(shift, w.shape, -2, (k, n)), 0
        if dtype is dt.INT8 and scale.dtype.kind == "int":
            shift = shift + ((read(scale).astype(np.int64) >> OFFSET_SHIFT & 0x1FF) ^ 0x100) - 0x100
        return [factors.stored(scaled_product(x, w, down, across, read(bias)) + shift, dtype)]

    return hosted(plan, [out], compute)


def widened_weights(w: Any, scale: Any, offset: Any, dtype: dt.DType, size: int = 0) -> Any:
    """`(w + offset) * scale`, with each step rounded to the activations' dtype."""
    if offset is not None:
        w = (w + by_element(offset, w.shape, -2, (size, 0))).astype(dtype.numpy)
    w = w.astype(np.float32) * by_element(scale, w.shape, -2, (size, 0))
    return w.astype(dtype.numpy).astype(np.float32)


@op_with_out("aclnnWeightQuantBatchMatmulV2", npu="npu_weight_quant_batchmatmul")
def weight_quant_matmul(
    plan: Plan,
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None = None,
    quant_scale: Tensor | None = None,
    quant_offset: Tensor | None = None,
    bias: Tensor | None = None,
    antiquant_group_size: int = 0,
    inner_precise: int = 0,
    weight_dtype: str | None = None,
) -> Hosted:
    """`x @ ((weight + antiquant_offset) * antiquant_scale) + bias`."""
    unmodelled(quant_scale=quant_scale, quant_offset=quant_offset, inner_precise=inner_precise)
    right = Factor.of(plan, "weight", weight, weight_dtype)
    (rows, depth), columns, size = x.shape, right.shape[1], antiquant_group_size
    checks.require(
        right.shape[0] == depth > 0, f"x has {depth} columns, and weight {right.shape[0]} rows"
    )
    same_dtype(x=x, antiquant_scale=antiquant_scale, antiquant_offset=antiquant_offset)
    shapes = (
        [(ceil_div(depth, size), columns)] if size else [(1,), (1, 1), (columns,), (1, columns)]
    )
    one_of("the shape of antiquant_scale", antiquant_scale.shape, shapes)
    one_of("the shape of antiquant_offset", (antiquant_offset or antiquant_scale).shape, shapes)
    checks.require(not bias or bias.elements == columns, f"bias must have {columns} elements")
    out = plan.output((rows, columns), x.dtype)
    terms = [t and stand_in(plan, t, (columns,)) for t in (antiquant_scale, antiquant_offset, bias)]
    plan.launch(
        "WeightQuantBatchMatmulV2",
        [readable(plan, x), right.timed(plan, dt.INT8, -2), *terms],
        [out],
    )
    if size or not right.is_plain:
        plan.note("It is timed with 8-bit weights, and one scale for each column.")

    def compute(read: Read) -> list[Any]:
        terms = read(antiquant_scale), read(antiquant_offset)
        return [
            scaled_product(
                read(x),
                widened_weights(right.values(read), *terms, x.dtype, size),
                1,
                1,
                read(bias),
            )
        ]

    return hosted(plan, [out], compute)


@op_with_out("aclnnTransposeBatchMatMul", npu="npu_transpose_batchmatmul")
def transposing_matmul(
    plan: Plan,
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    perm_x1: Sequence[int] = (0, 1, 2),
    perm_x2: Sequence[int] = (0, 1, 2),
    perm_y: Sequence[int] = (1, 0, 2),
    batch_split_factor: int = 1,
) -> Tensor | Hosted:
    """A batched matmul that gives [rows, batch, columns], or int8 rows if there is a `scale`."""
    checks.require(not bias, "bias must be left out")
    one_of("perm_x1", tuple(perm_x1), ((0, 1, 2), (1, 0, 2)))
    one_of("perm_x2", tuple(perm_x2), ((0, 1, 2), (0, 2, 1)))
    one_of("perm_y", tuple(perm_y), ((1, 0, 2),))
    same_dtype(input=input, weight=weight)
    a, b = contiguous(plan, input).permute(*perm_x1), contiguous(plan, weight).permute(*perm_x2)
    (batch, rows, depth), columns, parts = a.shape, b.shape[2], batch_split_factor
    cause = f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied"
    checks.require(b.shape[:2] == (batch, depth) and depth, cause)
    is_valid = parts > 0 and batch % parts == 0 and (parts == 1 or not scale)
    checks.require(is_valid, f"batch_split_factor must divide {batch}, and be 1 with a scale")
    width = batch * columns
    if scale:
        checks.require_shape("scale", scale, (width,))
    shape = (rows, 1, width) if scale else (parts, rows, width // parts)
    is_plain = parts == 1 and not scale
    out = plan.output((rows, batch, columns) if is_plain else shape, dt.INT8 if scale else a.dtype)
    plan.launch("TransposeBatchMatMul", [a, b], [out.view((rows, batch, columns)).permute(1, 0, 2)])

    def compute(read: Read) -> list[Any]:
        product = read(input).transpose(perm_x1) @ read(weight).transpose(perm_x2)
        y = product.swapaxes(0, 1).reshape(rows, parts, -1).swapaxes(0, 1)
        return [factors.stored(y * unpacked(read(scale)), dt.INT8) if scale else y]

    return out if is_plain else hosted(plan, [out], compute)
