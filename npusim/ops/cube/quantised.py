"""aclnnQuantMatmul: products of 8-bit matrices, scaled back to floats."""

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.matmul.matmul_tiler import Reading, Terms
from npusim.ops import checks
from npusim.ops.cube.matmul import batched_kernel, readable, require_cube_dtype
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.promotion import CORE_FLOATS
from npusim.product import Product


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
    """`x1 @ x2 * scale * pertoken_scale`. An int32 bias is added first, and a float one last."""
    checks.require_tensors(
        x1=x1, x2=x2, scale=scale, pertoken_scale=pertoken_scale or x1, bias=bias or x1
    )
    dtype = dt.dtype_of(dtype)
    require_cube_dtype(plan.product, x1.dtype)
    checks.require(x1.dtype.size_bytes == 1, f"x1 is {x1.dtype}; use an 8-bit dtype")
    checks.require(x2.dtype is x1.dtype, f"x1 is {x1.dtype}, but x2 is {x2.dtype}")
    checks.require(dtype in CORE_FLOATS, f"dtype is {dtype}; use float16, bfloat16 or float32")
    fits = min(x1.ndim, x2.ndim) > 1 and x1.shape[-1] == x2.shape[-2] > 0
    checks.require(fits, f"the shapes {list(x1.shape)} and {list(x2.shape)} cannot be multiplied")
    rows, columns = x1.shape[-2], x2.shape[-1]
    checks.require_shape("scale", scale, (1,) if scale.shape == (1,) else (columns,))
    for name, tensor, length in (("pertoken_scale", pertoken_scale, rows), ("bias", bias, columns)):
        if tensor:
            checks.require_shape(name, tensor, (length,))
    for name, tensor in (("scale", scale), ("pertoken_scale", pertoken_scale or scale)):
        checks.require(tensor.dtype in CORE_FLOATS, f"{name} is {tensor.dtype}; use float32")
    if bias:
        taken = bias.dtype in CORE_FLOATS or (bias.dtype is dt.INT32 and x1.dtype is dt.INT8)
        checks.require(taken, f"bias is {bias.dtype}; use a float, or int32 with int8 operands")
    batch = checks.broadcast_shape(*(t.view(t.shape[:-2]) for t in (x1, x2)))
    out = plan.output((*batch, rows, columns), dtype)
    if out.elements:
        extras = (t and contiguous(plan, t) for t in (scale, pertoken_scale, bias))
        terms = scaled_terms(plan.product, readable(plan, x1), readable(plan, x2), out, *extras)
        batched_kernel(plan, "QuantBatchMatmulV3", terms, [Reading(unpadded=True)] * 2)
    return out


def scaled_terms(
    product: Product,
    left: Tensor,
    right: Tensor,
    out: Tensor,
    scale: Tensor | None = None,
    token_scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Terms:
    """Give the FIX pipe what it can do as it stores, and the vector cores the rest."""
    if not scale or out.dtype is dt.INT32:
        return Terms(left, right, out, bias)
    early, late = (bias, None) if bias and bias.dtype.kind == "int" else (None, bias)
    if out.dtype in product.cube.scaled_dtypes and not token_scale and not late:
        return Terms(left, right, out, early, scale.expand((*scale.shape[:-1], out.shape[-1])))
    by_row = (token_scale.view((token_scale.elements, 1)),) if token_scale else ()
    return Terms(left, right, out, early, None, (scale, *by_row), late)
