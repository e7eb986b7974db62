"""aclnnMatmul: batched matrix products, with a bias and a dequantising scale."""

from collections.abc import Sequence
from math import prod

from npusim.base.dtypes import DTYPES, DType
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.matmul.cube_core import accumulator_of
from npusim.kernels.matmul.matmul_tiler import Reading, Schedule, Terms, cube_cores, matmul_program
from npusim.kernels.matmul.result_tiles import quickest_tile, sweeps
from npusim.kernels.partition import partition_tiles
from npusim.ops import checks
from npusim.ops.movement import as_dtype, contiguous, copy_into, overlaps
from npusim.ops.promotion import CORE_FLOATS
from npusim.ops.registry import op
from npusim.product import Product


@op("aclnnMatmul")
def matmul(
    plan: Plan, self: Tensor, other: Tensor, bias: Tensor | None = None, out: Tensor | None = None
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
        checks.require_cast("bias", bias.dtype, "the product", accumulator_of(self.dtype))
    dtype = self.dtype if self.dtype.size_bytes > 1 else accumulator_of(self.dtype)
    out = out or plan.output(shape, dtype)
    checks.require_shape("out", out, shape)
    checks.require_cast("the product", dtype, "the output", out.dtype)
    if not out.elements:
        return out

    # The FIX pipe converts as it stores, but other cores may still be reading an operand.
    convertible = out.dtype is dtype or (dtype.kind == "float" and out.dtype in CORE_FLOATS)
    aliased = any(overlaps(out, operand) for operand in (self, other, bias) if operand)
    direct = out.is_contiguous and convertible and not aliased
    result = out if direct else plan.temporary(shape, dtype)
    if not left.shape[-1]:
        fill = Formula("Fill", lambda row=0: row, "duplicate")
        elementwise(plan, fill, [bias] if bias else [], [result.view(full)])
    else:
        name = "BatchMatMulV2" if prod(right.shape[:-2]) > 1 else "MatMulV2"
        matmul_kernel(plan, name, left, right, result.view(full), bias)
    return copy_into(plan, result, out)


def require_cube_dtype(product: Product, dtype: DType) -> None:
    if not product.multiplies(dtype):
        taken = ", ".join(name for name, each in DTYPES.items() if product.multiplies(each))
        checks.require(False, f"the cube of {product.name} does not multiply {dtype}; use {taken}")


def readable(plan: Plan, matrices: Tensor) -> Tensor:
    """The cube reads a matrix by rows or by columns. Any other layout is copied first."""
    axes = zip(matrices.shape[-2:], matrices.strides[-2:], strict=True)
    steps = [stride for length, stride in axes if length > 1]
    is_direct = not steps or (1 in steps and min(steps) > 0)
    return matrices if is_direct else contiguous(plan, matrices)


def matmul_kernel(
    plan: Plan,
    name: str,
    left: Tensor,
    right: Tensor,
    out: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
) -> None:
    """Add a kernel for `out = (left @ right + bias) * scale`, with `out` contiguous."""
    left, right = readable(plan, left), readable(plan, right)
    bias = bias and as_dtype(plan, bias, bias.dtype)
    batched_kernel(plan, name, Terms(left, right, out, bias, scale))


def batched_kernel(
    plan: Plan,
    name: str,
    terms: Terms,
    readings: Sequence[Reading] = (Reading(), Reading()),
    hf32: bool = False,
) -> None:
    """Add a kernel for terms that the cube can read as they lie."""
    folded, cores = _folded(terms), cube_cores(plan, terms)
    a, b, c = folded[:3]
    # Blocks can be cut anywhere, like a matrix that is stored by columns.
    weighed = b.view(b.shape, (*b.strides[:-2], 1, b.shape[-2])) if readings[1].fractal else b
    tile = quickest_tile(plan, a, weighed, cores, hf32)
    partition = partition_tiles(c.shape, (*(1,) * (c.ndim - 2), *tile), cores)
    schedule = Schedule(
        tile, partition, folded.tile, sweeps=sweeps(plan.product, a, b, tile, cores)
    )
    if len(schedule.sweeps) > 1:
        plan.note("The inner axis is too long for L2, so tiles are taken to share few reads.")
    matmul_program(plan, name, terms, schedule, readings, hf32)


def _folded(terms: Terms) -> Terms:
    """The terms with one batch shape. Batches that share `right` are just more rows."""
    left, right, out = terms[:3]
    batch, depth = out.shape[:-2], left.shape[-1]
    dense = left.is_contiguous and out.is_contiguous
    if prod(right.shape[:-2]) == 1 and dense and not terms.factors:
        rows = prod(out.shape[:-1])
        left, out = left.view((rows, depth)), out.view((rows, out.shape[-1]))
        right = right.view(right.shape[-2:], right.strides[-2:])
    else:
        left, right = (t.expand((*batch, *t.shape[-2:])) for t in (left, right))
    return Terms(left, right, out, *terms[3:])
