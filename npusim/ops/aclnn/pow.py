"""aclnnPowTensorScalar and its in-place form: `self ** exponent`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.tensor import Number, Scalar, Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.elementwise import splits
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.ops import checks
from npusim.ops.aclnn.dtype_rules import launch, require_dtype, with_scalar
from npusim.ops.movement import as_dtype, copy_into, produce
from npusim.ops.promotion import CORE_FLOATS, converted, promote, torch_result
from npusim.ops.registry import op
from npusim.program.meanings.rounding import limits_of

_SHORT: dict[complex, tuple[Callable[[Array], Any], str]] = {
    0.5: (np.sqrt, "sqrt"),
    2: (lambda x: x * x, "mul"),
    3: (lambda x: x * (x * x), "mul*2"),
    -0.5: (lambda x: 1 / np.sqrt(x), "sqrt duplicate div"),
    -1: (lambda x: 1 / x, "duplicate div"),
    -2: (lambda x: 1 / (x * x), "mul duplicate div"),
}
_TRIVIAL: dict[complex, tuple[Callable[[Array], Any], str]] = {
    0: (np.ones_like, "duplicate"),
    1: (lambda x: x, "move"),
}
# The extended-precision power of 950: about 85 instructions, a div and an exp among them.
_POWER_950 = "div exp mul*40 add*43"
# Assumed: exp(exponent * ln|x|), then the signs and the special cases.
_POWER = "abs ln muls exp compares*4 select*4"


@op("aclnnPowTensorScalar")
def pow_tensor_scalar(
    plan: Plan, self: Tensor, exponent: Scalar | Number, out: Tensor | None = None
) -> Tensor:
    checks.require_tensors(self=self, out=out or self)
    exponent = Scalar.of(exponent)
    out_dtype = out.dtype if out else torch_result(self.dtype, exponent.dtype)
    dtype = _checked_dtype(plan, self.dtype, exponent.dtype, out_dtype)
    checks.require_rank("self", self)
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
        pows = Formula("Pows", *_SHORT[power])
        return produce(
            plan, out, dtype, lambda y: elementwise(plan, pows, [x], [y], splits.pows, (2, 1))
        )
    if power == 2 and (
        not in_registers or dtype in (*CORE_FLOATS, dt.INT64) or dtype.kind == "complex"
    ):
        wide = as_dtype(plan, x, dt.INT32) if dtype in (dt.INT8, dt.UINT8, dt.INT16) else x
        square = Formula("Square", *_SHORT[2], half=True)
        return produce(plan, out, wide.dtype, partial(_launch, plan, square, wide))
    if power == 1 and not in_registers:
        return copy_into(plan, x, out)
    return produce(plan, out, dtype, partial(_launch, plan, _power(plan, exponent, dtype), x))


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


def _power(plan: Plan, exponent: Scalar, dtype: DType) -> Formula:
    power = widened(converted(exponent, dtype))
    if dtype.kind == "int":
        # By squaring: up to two products for each bit of the exponent.
        products = max(1, 2 * int(power).bit_length() - 2)
        return Formula("Pow", partial(_integer_power, power), f"mul*{products}", temporaries=1)
    on_950 = plan.product.vector.register_based
    general = (lambda x: np.power(x, power)), _POWER_950 if on_950 else _POWER
    function, instructions = (_SHORT | _TRIVIAL).get(complex(power), general)
    return Formula("Pow", function, instructions if on_950 else _POWER, temporaries=2)


def _integer_power(power: Array, x: Array) -> Any:
    if power >= 0:
        return np.power(x, power)
    return np.where(x == -1, -1 if power % 2 else 1, x == 1)


def _launch(plan: Plan, formula: Formula, x: Tensor, out: Tensor) -> None:
    on_core = plan.product.runs_on_core(formula.kernel, out.dtype)
    if on_core and plan.product.vector.register_based and formula.kernel == "Pow":
        elementwise(plan, formula, [x], [out], splits.pow_950, (2, 1))
        return
    if on_core and plan.product.library.saturates_pow:
        formula = replace(formula, function=partial(_saturating, formula.function, out.dtype))
    launch(plan, formula, [x], out)


def _saturating(function: Callable[[Array], Any], dtype: DType, x: Array) -> Any:
    """The 910 gives the dtype's limit for a result that is out of range."""
    wide = x.astype(np.float64) if dtype.kind == "int" else x
    result = function(wide)
    return np.where(np.isfinite(wide), np.clip(result, *_limits(dtype)), result)
