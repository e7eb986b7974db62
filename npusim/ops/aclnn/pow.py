"""aclnnPowTensorScalar and its in-place form: `self ** exponent`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.tensor import Number, Scalar, Tensor
from npusim.ops import checks
from npusim.ops.aclnn.dtype_rules import require_dtype, with_scalar
from npusim.ops.call_plan import Plan
from npusim.ops.movement import as_dtype, copy_into, produce
from npusim.ops.promotion import CORE_FLOATS, converted, promote, torch_result
from npusim.ops.registry import op
from npusim.program.meanings.rounding import limits_of

_Function = Callable[[Array], Any]

_SHORT: dict[complex, _Function] = {
    0.5: np.sqrt,
    2: lambda x: x * x,
    3: lambda x: x * (x * x),
    -0.5: lambda x: 1 / np.sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}
_TRIVIAL: dict[complex, _Function] = {0: np.ones_like, 1: lambda x: x}


@op("aclnnPowTensorScalar", aten="pow.Tensor_Scalar")
def pow_tensor_scalar(
    plan: Plan, self: Tensor, exponent: Scalar | Number, out: Tensor | None = None
) -> Tensor:
    checks.require_tensors(self=self, out=out or self)
    exponent = Scalar.of(exponent)
    out_dtype = out.dtype if out else torch_result(self.dtype, exponent.dtype)
    dtype = _checked_dtype(plan, self.dtype, exponent.dtype, out_dtype)
    out = out or plan.output(self.shape, out_dtype)
    checks.require_shape("out", out, self.shape)
    if not out.elements:
        return out
    library = plan.product.library
    if library.checks_ranges:
        _check_exponent_950(exponent, dtype)

    power = complex(converted(exponent, dt.COMPLEX64))
    x, in_registers = as_dtype(plan, self, dtype), plan.product.vector.register_based
    if power in _SHORT and dtype in CORE_FLOATS and "Pows" in library.kernels:
        return _launch(plan, "Pows", _SHORT[power], x, out, exponent=power)
    has_square = not in_registers or dtype in (*CORE_FLOATS, dt.INT64) or dtype.kind == "complex"
    if power == 2 and has_square:
        wide = as_dtype(plan, x, dt.INT32) if dtype in (dt.INT8, dt.UINT8, dt.INT16) else x
        return _launch(plan, "Square", _SHORT[2], wide, out)
    if power == 1 and not in_registers:
        return copy_into(plan, x, out)
    held = widened(converted(exponent, dtype))
    return _launch(plan, "Pow", _power(held, dtype), x, out, exponent=complex(held))


@op("aclnnInplacePowTensorScalar")
def inplace_pow_tensor_scalar(plan: Plan, self: Tensor, exponent: Scalar | Number) -> Tensor:
    return pow_tensor_scalar(plan, self, exponent, self)


def _checked_dtype(plan: Plan, base: DType, exponent: DType, out: DType) -> DType:
    require_dtype(plan.product, "self", base)
    require_dtype(plan.product, "exponent", exponent)
    promoted, dtype = promote(base, exponent), with_scalar(plan.product, base, exponent)
    assert promoted is not None and dtype is not None
    checks.require_cast("the power", promoted, "the output", out)
    checks.require(promoted is not dt.BOOL, "self and exponent cannot both be bool")
    if not plan.product.library.promotes_as_torch and (exponent, out) == (dt.FLOAT64, dt.FLOAT32):
        return dt.FLOAT32
    return dtype


def _limits(dtype: DType) -> tuple[float, float]:
    limits, number = limits_of(dtype), int if dtype.kind == "int" else float
    return number(limits.min), number(limits.max)


def _check_exponent_950(exponent: Scalar, dtype: DType) -> None:
    value = exponent.value
    is_negative = dtype.kind == "int" and value.real < 0
    checks.require(not is_negative, f"on 950, {dtype} cannot be raised to the negative {value}")
    low, high = _limits(dtype)
    fits = all(low <= part <= high or not math.isfinite(part) for part in (value.real, value.imag))
    checks.require(fits, f"the exponent {value} lies outside the range of {dtype}")


def _power(power: Array, dtype: DType) -> _Function:
    if dtype.kind == "int":
        return partial(_integer_power, power)
    return (_SHORT | _TRIVIAL).get(complex(power), lambda x: np.power(x, power))


def _integer_power(power: Array, x: Array) -> Any:
    if power >= 0:
        return np.power(x, power)
    return np.where(x == -1, -1 if power % 2 else 1, x == 1)


def _launch(
    plan: Plan, kernel: str, function: _Function, x: Tensor, out: Tensor, **attributes: complex
) -> Tensor:
    if plan.product.library.saturates_pow and plan.product.runs_on_core(kernel, x.dtype):
        function = partial(_saturating, function, x.dtype)
    return produce(
        plan, out, x.dtype, lambda y: plan.launch(kernel, [x], [y], function, **attributes)
    )


def _saturating(function: _Function, dtype: DType, x: Array) -> Any:
    """The 910 gives the dtype's limit for a result that is out of range."""
    wide = x.astype(np.float64) if dtype.kind == "int" else x
    result = function(wide)
    return np.where(np.isfinite(wide), np.clip(result, *_limits(dtype)), result)
