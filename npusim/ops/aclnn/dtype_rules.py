"""The dtypes that Add and Pow take and compute in."""

from npusim.base.dtypes import DType
from npusim.base.errors import PARAM_INVALID, RefusedError
from npusim.ops.promotion import promote, rank, torch_result
from npusim.product import Product


def require_dtype(product: Product, name: str, dtype: DType) -> None:
    if dtype not in product.dtypes:
        cause = f"{name} is {dtype}; on {product.name} use one of"
        raise RefusedError(f"{cause} {', '.join(map(str, product.dtypes))}", PARAM_INVALID)


def with_scalar(product: Product, tensor: DType, scalar: DType) -> DType | None:
    """The dtype to compute in, for a tensor and a scalar."""
    if product.library.promotes_as_torch:
        is_bool_with_int = (tensor.kind, scalar.kind) == ("bool", "int")
        return scalar if is_bool_with_int else torch_result(tensor, scalar)
    if scalar.kind == "complex" or (tensor.kind, scalar.kind) == ("complex", "float"):
        return promote(tensor, scalar)
    return scalar if rank(scalar) > rank(tensor) else tensor
