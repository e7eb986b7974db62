"""Matmuls: plain, quantised and grouped."""

from collections.abc import Sequence
from math import prod

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Tensor, overlaps
from npusim.kernels.matmul.cube_core import accumulator_of
from npusim.kernels.matmul.matmul_tiler import require_cube_dtype
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.copy_ops import inplace_copy
from npusim.ops.fill_ops import zero
from npusim.ops.movement import as_dtype, contiguous, copy_into, memory_order
from npusim.ops.outputs import op_with_out
from npusim.ops.promotion import CORE_FLOATS
from npusim.ops.registry import op


@op("aclnnMatmul", aten="matmul linear _int_mm")
def matmul(
    plan: Plan,
    self: Tensor,
    other: Tensor,
    bias: Tensor | None = None,
    out: Tensor | None = None,
    hf32: bool = False,
) -> Tensor:
    """`self @ other + bias`, with the shape rules of `numpy.matmul`. int8 gives int32."""
    checks.require_tensors(self=self, other=other, bias=bias or self, out=out or self)
    require_cube_dtype(plan.product, self.dtype)
    checks.require(other.dtype is self.dtype, f"self is {self.dtype}, but other is {other.dtype}")
    checks.require(self.ndim and other.ndim, "a matmul takes no tensor without dimensions")
    left = self if self.ndim > 1 else self.expand((1, *self.shape))
    right = other if other.ndim > 1 else other.expand((1, *other.shape)).permute(1, 0)
    cause = f"the shapes {list(self.shape)} and {list(other.shape)} cannot be multiplied"
    checks.require(left.shape[-1] == right.shape[-2], cause)
    batch = checks.broadcast_shape(*(t.view(t.shape[:-2]) for t in (left, right)))
    full = (*batch, left.shape[-2], right.shape[-1])
    shape = (*batch, *self.shape[-2:-1], *(other.shape[-1:] if other.ndim > 1 else ()))
    if bias:
        checks.require_shape("bias", bias, full[-1:])
        checks.require_cast("bias", bias.dtype, "the result", accumulator_of(self.dtype))
    dtype = self.dtype if self.dtype.size_bytes > 1 else accumulator_of(self.dtype)
    out = out or plan.output(shape, dtype)
    checks.require_shape("out", out, shape)
    checks.require_cast("the result", dtype, "the output", out.dtype)
    if not out.elements:
        return out

    # The FIX pipe converts as it stores, but other cores may still be reading an operand.
    convertible = out.dtype is dtype or (dtype.kind == "float" and out.dtype in CORE_FLOATS)
    aliased = any(overlaps(out, operand) for operand in (self, other, bias) if operand)
    direct = out.is_contiguous and convertible and not aliased
    result = out if direct else plan.temporary(shape, dtype)
    if not left.shape[-1]:
        zero(plan, result)
        if bias:
            inplace_copy(plan, result.view(full), bias)
    else:
        kernel = "BatchMatMulV2" if prod(right.shape[:-2]) > 1 else "MatMulV2"
        inputs = [for_cube(plan, _batches(plan, t)) for t in (left, right)]
        options = {"hf32": True} if hf32 and self.dtype is dt.FLOAT32 else {}
        plan.launch(
            kernel, [*inputs, bias and contiguous(plan, bias)], [result.view(full)], **options
        )
    return copy_into(plan, result, out)


def _batches(plan: Plan, matrices: Tensor) -> Tensor:
    """A batch is made dense, unless only its last two axes are swapped."""
    if prod(matrices.shape[:-2]) == 1:
        return readable(plan, matrices)
    swapped = matrices.permute(*range(matrices.ndim - 2), matrices.ndim - 1, matrices.ndim - 2)
    return matrices if swapped.is_contiguous else contiguous(plan, matrices)


def for_cube(plan: Plan, tensor: Tensor) -> Tensor:
    """The tensor, rounded to float16 if it is of a float32 that the cube lacks."""
    if tensor.dtype is not dt.FLOAT32 or plan.product.cube.has_float32:
        return tensor
    plan.note(f"The cube of {plan.product.name} has no float32, so operands are cast to float16.")
    order = memory_order(tensor)
    narrowed = as_dtype(plan, tensor.permute(*order), dt.FLOAT16)
    return narrowed.permute(*map(order.index, range(tensor.ndim)))


def readable(plan: Plan, matrices: Tensor) -> Tensor:
    """The cube reads a matrix by rows or by columns. Any other layout is copied first."""
    axes = zip(matrices.shape[-2:], matrices.strides[-2:], strict=True)
    steps = [stride for length, stride in axes if length > 1]
    is_direct = not steps or (1 in steps and min(steps) > 0)
    return matrices if is_direct else contiguous(plan, matrices)


@op_with_out("aclnnQuantMatmul")
def quant_matmul(
    plan: Plan,
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    pertoken_scale: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: DType = dt.FLOAT16,
) -> Tensor:
    """`x1 @ x2 * scale * pertoken_scale`. An int32 bias is added first, and a float one last.

    An int64 or uint64 scale holds the bits of a float32, as aclnnTransQuantParamV2 packs them.
    """
    checks.require_tensors(
        x1=x1, x2=x2, scale=scale, pertoken_scale=pertoken_scale or x1, bias=bias or x1
    )
    dtype = dt.dtype_of(dtype)
    require_cube_dtype(plan.product, x1.dtype)
    checks.require(x2.dtype is x1.dtype, f"x1 is {x1.dtype}, but x2 is {x2.dtype}")
    fits = min(x1.ndim, x2.ndim) > 1 and x1.shape[-1] == x2.shape[-2] > 0
    checks.require(fits, f"the shapes {list(x1.shape)} and {list(x2.shape)} cannot be multiplied")
    rows, columns = x1.shape[-2], x2.shape[-1]
    checks.require_shape("scale", scale, (1,) if scale.shape == (1,) else (columns,))
    for name, tensor, length in (("pertoken_scale", pertoken_scale, rows), ("bias", bias, columns)):
        if tensor:
            checks.require_shape(name, tensor, (length,))
    cause = f"scale is {scale.dtype}, which takes no pertoken_scale; use a float32 scale"
    checks.require(scale.dtype.kind == "float" or not pertoken_scale, cause)
    batch = checks.broadcast_shape(*(t.view(t.shape[:-2]) for t in (x1, x2)))
    out = plan.output((*batch, rows, columns), dtype)
    if out.elements:
        scales = [t and contiguous(plan, t) for t in (scale, pertoken_scale, bias)]
        plan.launch("QuantBatchMatmulV3", [readable(plan, x1), readable(plan, x2), *scales], [out])
    return out


@op_with_out("aclnnGroupedMatmul")
def grouped_matmul(
    plan: Plan, x: Tensor, weight: Tensor, group_list: Sequence[int], bias: Tensor | None = None
) -> Tensor:
    """Group g is the rows of `x` up to `group_list[g]`, times `weight[g]`, plus `bias[g]`."""
    checks.require_tensors(x=x, weight=weight, bias=bias or x)
    require_cube_dtype(plan.product, x.dtype)
    checks.require(weight.dtype is x.dtype, f"x is {x.dtype}, but weight is {weight.dtype}")
    fits = (x.ndim, weight.ndim) == (2, 3) and x.shape[1] == weight.shape[1] > 0
    checks.require(fits, "x must be [rows, depth], and weight [groups, depth, columns]")
    (groups, _, columns), rows = weight.shape, x.shape[0]
    ends = list(group_list) if isinstance(group_list, list | tuple) else []
    rising = all(type(end) is int for end in ends) and sorted([0, *ends]) == [0, *ends]
    cause = f"group_list must give the row at which each of {groups} groups ends, the last {rows}"
    checks.require(rising and len(ends) == groups and ends[-1:] == [rows], cause)
    if bias:
        checks.require_shape("bias", bias, (groups, columns))
        checks.require_cast("bias", bias.dtype, "the result", accumulator_of(x.dtype))
    dtype = x.dtype if x.dtype.size_bytes > 1 else accumulator_of(x.dtype)
    out = plan.output((rows, columns), dtype)
    if out.elements:
        bias = bias and contiguous(plan, bias)
        inputs = readable(plan, x), readable(plan, weight), None, None, bias
        plan.launch("GroupedMatmul", inputs, [out], ends=tuple(ends))
    return out
