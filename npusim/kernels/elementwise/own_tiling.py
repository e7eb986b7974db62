"""The kernels of the table whose instructions or tiling depend on more than their entry says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.elementwise import splits
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.table import on_any_unit
from npusim.kernels.elementwise.vector_tiler import elementwise, on_aicpu
from npusim.program.meanings.saturation import saturate_even

_SHORT_POWERS: dict[complex, str] = {
    **{0.5: "sqrt", 2: "mul", 3: "mul*2"},
    **{-0.5: "sqrt duplicate div", -1: "duplicate div", -2: "mul duplicate div"},
}
# The extended-precision power of 950: about 85 instructions, a div and an exp among them.
_POWER_950 = "div exp mul*40 add*43"
# Assumed: exp(exponent * ln|x|), then the signs and the special cases.
_POWER = "abs ln muls exp compares*4 select*4"


def add(build: Builder, formula: Formula, inputs: Sequence[Tensor]) -> None:
    if build.out.dtype is dt.BOOL:
        formula = replace(formula, instructions=f"{formula.instructions} maxs")
    on_any_unit(build, formula, inputs, _add_rule(build))


def axpy(build: Builder, formula: Formula, inputs: Sequence[Tensor]) -> None:
    """A scalar is scaled on the host, and int32 goes by way of float32."""
    through_float = "cast*3 " * (build.name == "Axpy" and build.out.dtype is dt.INT32)
    instructions = through_float + formula.instructions if len(inputs) > 1 else "adds"
    elementwise(
        build, Formula(formula.function, instructions), inputs, [build.out], _add_rule(build)
    )


def _add_rule(build: Builder) -> splits.Rule | None:
    return splits.binary_950 if build.product.vector.register_based else None


def short_power(
    build: Builder, formula: Formula, inputs: Sequence[Tensor], exponent: complex | None = None
) -> None:
    if exponent is None:
        # Of the exponents that this kernel takes, 2 is by far the most used.
        build.note("The exponent is not recorded; it is taken to be 2.")
    require(exponent in (None, *_SHORT_POWERS), f"the kernel has no exponent {exponent}")
    formula = Formula(formula.function, _SHORT_POWERS[exponent or 2])
    rule = splits.pow_950 if build.product.vector.register_based else splits.pows
    elementwise(build, formula, inputs[:1], [build.out], rule, (2, 1))


def power(
    build: Builder, formula: Formula, inputs: Sequence[Tensor], exponent: complex | None = None
) -> None:
    """`exponent` is that of a scalar, where it is known."""
    in_registers = build.product.vector.register_based
    if exponent is not None and build.out.dtype.kind == "int":
        # By squaring: up to two multiplications for each bit of the exponent.
        count = max(1, 2 * int(exponent.real).bit_length() - 2)
        formula = Formula(formula.function, f"mul*{count}", temporaries=1)
    elif in_registers:
        known: dict[Any, str] = _SHORT_POWERS | {0: "duplicate", 1: "move"}
        formula = replace(formula, instructions=known.get(exponent, _POWER_950))
    elif len(inputs) == 1:
        formula = replace(formula, instructions=_POWER)
    on_any_unit(build, formula, inputs, *((splits.pow_950, (2, 1)) if in_registers else ()))


def cast(build: Builder, formula: Formula, inputs: Sequence[Tensor]) -> None:
    pair, product = (inputs[0].dtype, build.out.dtype), build.product

    def convert(tile: Array) -> Array:
        if pair[1] is dt.BOOL:
            return tile.astype(bool)
        # ml_dtypes has no direct casts among its own types.
        values = dt.widened(tile if pair[1].kind == "complex" else tile.real)
        if pair[1].kind == "int" and values.dtype.kind == "f":
            # As the vendor's page for Cast has it.
            return np.where(np.isnan(values), 0, values)
        # This format has no infinity, so PyTorch gives its limit.
        return saturate_even(values, pair[1]) if pair[1] is dt.FLOAT8_E4M3 else values

    is_wide = any(dtype in product.aicpu.dtypes for dtype in pair)
    library = product.library
    on_cpu = pair in library.aicpu_casts or (is_wide and pair not in library.core_casts)
    (on_aicpu if on_cpu else elementwise)(build, Formula(convert), inputs[:1], [build.out])


def drop_out(build: Builder, formula: Formula, inputs: Sequence[Tensor]) -> None:
    build.note("The mask, at one bit for each element, is left out of the traffic.")
    on_any_unit(build, formula, inputs[:1])
