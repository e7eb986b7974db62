"""The dtypes that Add and Pow take, compute in, and run on the AI Core."""

from collections.abc import Sequence

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.errors import RefusedError
from npusim.base.tensor import Tensor
from npusim.ops.checks import PARAM_INVALID
from npusim.ops.plan import Plan
from npusim.ops.promotion import promote, rank, torch_result
from npusim.ops.tiling.elementwise import elementwise, on_aicpu
from npusim.ops.tiling.formula import Formula
from npusim.product import Product

_EVERYWHERE = (
    *(dt.FLOAT32, dt.FLOAT16, dt.FLOAT64, dt.INT8, dt.UINT8, dt.INT16, dt.INT32, dt.INT64),
    *(dt.BOOL, dt.COMPLEX64, dt.COMPLEX128),
)
_ADD = "float32 float16 int32 int64 int8 uint8 bool"
# For each kernel: its dtypes on every product, those that A2 and A3 add, and those that 950 adds.
_ON_CORE = {
    "Add": (_ADD, "bfloat16 complex64", "bfloat16 complex64"),
    "Mul": (_ADD, "bfloat16 complex64", "bfloat16 complex64 int16 float64"),
    "Square": ("float32 float16 int32", "bfloat16 int64", "bfloat16 int64"),
    "Pow": ("float32 float16 int32 int8 uint8", "bfloat16", "bfloat16 int16"),
}


def accepted_dtypes(product: Product) -> tuple[DType, ...]:
    return _EVERYWHERE if product.family == "910" else (*_EVERYWHERE, dt.BFLOAT16)


def require_dtype(product: Product, name: str, dtype: DType) -> None:
    if dtype not in (accepted := accepted_dtypes(product)):
        listed = ", ".join(map(str, accepted))
        raise RefusedError(
            f"{name} is {dtype}; on {product.name} use one of {listed}", PARAM_INVALID
        )


def with_scalar(product: Product, tensor: DType, scalar: DType) -> DType | None:
    """The dtype to compute in, for a tensor and a scalar."""
    if product.family == "950":
        return (
            scalar
            if (tensor.kind, scalar.kind) == ("bool", "int")
            else torch_result(tensor, scalar)
        )
    if scalar.kind == "complex" or (tensor.kind, scalar.kind) == ("complex", "float"):
        return promote(tensor, scalar)
    return scalar if rank(scalar) > rank(tensor) else tensor


def runs_on_core(product: Product, kernel: str, dtype: DType) -> bool:
    if kernel not in _ON_CORE:
        return True
    everywhere, a2, on_950 = _ON_CORE[kernel]
    added = {"910": "", "950": on_950}.get(product.family, a2)
    return dtype.name in f"{everywhere} {added}".split()


def launch(plan: Plan, formula: Formula, inputs: Sequence[Tensor], out: Tensor) -> None:
    """Add a kernel on whichever unit takes the dtype of `out`."""
    if not runs_on_core(plan.product, formula.kernel, out.dtype):
        on_aicpu(plan, formula, inputs, [out])
        return
    elementwise(plan, formula, inputs, [out])
    if plan.product.family != "950":
        plan.note("The vendor's tiling of this kernel is not published; tiles fill the buffer.")
