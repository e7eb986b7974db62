"""The checks that the Elewise types share, and the stage and status of each refusal."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType, dtype_of
from npusim.base.errors import InputError, RefusedError
from npusim.base.tensor import Shape, Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.promotion import converted
from npusim.product import Product

Stage = Literal["create", "conversion", "infer_shape", "setup"]
Combinations = Sequence[tuple[DType, ...]]

_MAX_TENSOR_BYTES = 256 << 30
# Types that not every product has: the kernels that can run each, and the products with one.
_OPTIONAL = {
    "ELEWISE_QUANT": ({"Quant", "AscendQuantV3"}, "a2, a3, 950"),
    "ELEWISE_DEQUANT_PER_CHANNEL": ({"DequantPerChannel"}, "a2, a3"),
}
# What `out_tensor_type` may name, though no tensor here can have it.
_UNSTORED_DTYPES = ("string", "int4", "uint1", "complex32", "hifloat8", "unknown")
_FLOAT8 = (dt.FLOAT8_E4M3, dt.FLOAT8_E5M2)


class Status(IntEnum):
    INVALID_PARAM = 1
    RT_FAIL = 4
    INVALID_IN_TENSOR_NUM = 5
    INVALID_TENSOR_DTYPE = 6
    INVALID_TENSOR_DIM = 8
    INVALID_TENSOR_SIZE = 9
    INVALID_TENSOR_INI_MATCH = 13
    INVALID_TENSOR_DIM_NUM = 16


class ElewiseError(RefusedError):
    """`stage` is the step of the vendor's library that refuses the call."""

    def __init__(self, message: str, status: int, stage: Stage) -> None:
        super().__init__(message, int(status))
        self.stage = stage
        self.args = (*self.args, stage)

    def __str__(self) -> str:
        return f"{self.args[0]} ({self.stage}, status {self.status})"


def require(condition: object, stage: Stage, status: Status, cause: str) -> None:
    if not condition:
        raise ElewiseError(cause, status, stage)


def warn(plan: Plan, message: str) -> None:
    plan.note(message)
    plan.warn(message)


def check_product(product: Product, name: str) -> None:
    if name in _OPTIONAL:
        kernels, products = _OPTIONAL[name]
        cause = f"{name} does not exist on {product.name}; use one of {products}"
        require(kernels & {*product.library.kernels}, "create", Status.INVALID_PARAM, cause)


def uses_aclnn(product: Product) -> bool:
    """Whether the library passes its calls on to aclnn's kernels, as it does on the 950."""
    return "AscendQuantV3" in product.library.kernels


def check_rank(rank: int) -> None:
    cause = f"tensor dimNum {rank} is invalid, should be <= MAX_DIM({checks.MAX_RANK})"
    require(rank <= checks.MAX_RANK, "conversion", Status.INVALID_TENSOR_DIM_NUM, cause)


def check_inputs(plan: Plan, name: str, combinations: Combinations, **inputs: Tensor) -> None:
    """The checks that precede a type's own. `combinations` lists the input dtypes it accepts."""
    checks.require_tensors(**inputs)
    check_product(plan.product, name)
    for tensor in inputs.values():
        check_rank(tensor.ndim)
    for role, tensor in inputs.items():
        cause = f"{role} has no dimensions; give it the shape [1]"
        require(tensor.ndim, "infer_shape", Status.INVALID_TENSOR_DIM, cause)
        cause = f"{role} has shape {list(tensor.shape)}; it must hold 1 element to 256 GiB"
        fits = 0 < tensor.size_bytes <= _MAX_TENSOR_BYTES
        require(fits, "infer_shape", Status.INVALID_TENSOR_SIZE, cause)
    given = tuple(tensor.dtype for tensor in inputs.values())
    if given not in (dtypes[: len(given)] for dtypes in combinations):
        cause = f"{name} takes {' or '.join(map(_listed, combinations))}, not {_listed(given)}"
        raise ElewiseError(cause, Status.INVALID_TENSOR_INI_MATCH, "infer_shape")
    check_bfloat16(plan, "infer_shape", given)


def _listed(dtypes: Sequence[DType]) -> str:
    return str(dtypes[0]) if len(dtypes) == 1 else f"({', '.join(map(str, dtypes))})"


def check_bfloat16(plan: Plan, stage: Stage, dtypes: Sequence[DType]) -> None:
    lacking = dt.BFLOAT16 in dtypes and dt.BFLOAT16 not in plan.product.dtypes
    cause = f"{plan.product.name} has no bfloat16; use float16"
    require(not lacking, stage, Status.INVALID_TENSOR_DTYPE, cause)


def broadcast_shape(*inputs: Tensor) -> Shape:
    try:
        return checks.broadcast_shape(*inputs)
    except RefusedError as error:
        raise ElewiseError(error.args[0], Status.INVALID_TENSOR_DIM, "infer_shape") from None


def output(plan: Plan, out: Tensor | None, shape: Shape, dtype: DType) -> Tensor:
    """A new tensor, or the caller's `out`, checked for its dtype and shape."""
    if out is None:
        return plan.output(shape, dtype)
    checks.require_tensors(out=out)
    cause = f"the output is {out.dtype}, but must be {dtype}"
    require(out.dtype is dtype, "setup", Status.INVALID_TENSOR_INI_MATCH, cause)
    cause = f"the output has shape {list(out.shape)}, but must have {list(shape)}"
    require(out.shape == shape, "setup", Status.INVALID_TENSOR_DIM, cause)
    return out


def wanted_dtype(out_tensor_type: object) -> DType | str | None:
    """A dtype, the name of one that has no tensors here, or None if it is left undefined."""
    name = str(out_tensor_type).lower().removeprefix("acl_")
    if out_tensor_type is None or name in ("dt_undefined", "undefined"):
        return None
    return name if name in _UNSTORED_DTYPES else dtype_of(out_tensor_type)


def quantised_dtype(plan: Plan, out_tensor_type: object, out: Tensor | None) -> DType:
    """int8, unless an 8-bit float is requested on the 950."""
    wanted = wanted_dtype(out_tensor_type)
    if not uses_aclnn(plan.product):
        return dt.INT8
    if wanted == "hifloat8":
        raise InputError(
            "the device can give hifloat8, but npusim does not model that dtype; "
            "float8_e4m3fn and float8_e5m2 move the same bytes"
        )
    wanted = wanted or getattr(out, "dtype", None)
    return next((dtype for dtype in _FLOAT8 if dtype is wanted), dt.INT8)


def number(name: str, value: object, kind: type[int] | type[float]) -> float:
    """A parameter as its 32-bit field holds it."""
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise InputError(f"{name} must be a number, not {value!r}")
    result = float(value)
    if kind is int and not (result.is_integer() and -(2**31) <= result < 2**31):
        raise InputError(f"{name} must be a whole number that fits 32 bits, not {value!r}")
    return result if kind is int else float(converted(result, dt.FLOAT32))
