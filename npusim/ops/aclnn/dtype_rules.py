"""The dtypes that Add and Pow take, compute in, and run on the AI Core."""

from collections.abc import Sequence

from npusim.base.dtypes import DType
from npusim.base.errors import RefusedError
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise, on_aicpu
from npusim.ops.checks import PARAM_INVALID
from npusim.ops.promotion import promote, rank, torch_result
from npusim.product import Product


def require_dtype(product: Product, name: str, dtype: DType) -> None:
    if dtype not in product.dtypes:
        listed = ", ".join(map(str, product.dtypes))
        raise RefusedError(
            f"{name} is {dtype}; on {product.name} use one of {listed}", PARAM_INVALID
        )


def with_scalar(product: Product, tensor: DType, scalar: DType) -> DType | None:
    """The dtype to compute in, for a tensor and a scalar."""
    if product.library.promotes_as_torch:
        return (
            scalar
            if (tensor.kind, scalar.kind) == ("bool", "int")
            else torch_result(tensor, scalar)
        )
    if scalar.kind == "complex" or (tensor.kind, scalar.kind) == ("complex", "float"):
        return promote(tensor, scalar)
    return scalar if rank(scalar) > rank(tensor) else tensor


def launch(plan: Plan, formula: Formula, inputs: Sequence[Tensor], out: Tensor) -> None:
    """Add a kernel on whichever unit takes the dtype of `out`."""
    if not plan.product.runs_on_core(formula.kernel, out.dtype):
        on_aicpu(plan, formula, inputs, [out])
        return
    elementwise(plan, formula, inputs, [out])
    if not plan.product.vector.register_based:
        plan.note("The vendor's tiling of this kernel is not published; tiles fill the buffer.")
