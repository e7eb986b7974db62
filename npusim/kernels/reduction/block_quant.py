"""Microscaling: 8-bit or 4-bit floats that share an exponent in each block."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor, ceil_div, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.reduction.timed_rows import in_rows, timed_rows
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.steps import chain

_BLOCK = 32
# The vendor's numbers for the two 4-bit floats.
_FOUR_BIT_TYPES = (40, 41)
_QUANTISING = "cast bitwise max reduce_block mul cast"
# 4-bit floats are cast only from bfloat16, so float16 is first rounded to their precision.
_ROUNDING = " bitwise*2 shift*2 sub max mul*2 cast*3 select"


def _results(build: Builder, x: Tensor, dst_type: int) -> list[Tensor]:
    """The quantised rows and their scales."""
    count, length = x.shape
    width = ceil_div(length, 2) if dst_type in _FOUR_BIT_TYPES else length
    y = build.result(x.shape, dt.INT8).view((count, width))
    return [y, build.result((count, round_up(ceil_div(length, _BLOCK), 2)), dt.INT8)]


def _steps(build: Builder, instructions: str, rows: int, length: int) -> list[Step]:
    """A register never holds parts of two rows."""
    padded = round_up(length, build.product.vector.width_bytes // 4)
    return chain(instructions, dt.FLOAT32, rows * padded)


def _quantising(x: Tensor, dst_type: int) -> str:
    return _QUANTISING + _ROUNDING * (dst_type in _FOUR_BIT_TYPES and x.dtype is dt.FLOAT16)


@kernel("DynamicMxQuant", timing_only=True)
def dynamic_mx_quant(build: Builder, x: Tensor, *, dst_type: int = 0) -> None:
    """Blocks along another axis are timed as those along the last."""
    x, instructions = in_rows(x, prod(x.shape[:-1])), _quantising(x, dst_type)
    results = _results(build, x, dst_type)
    timed_rows(build, [x], results, lambda *size: _steps(build, instructions, *size), (), True)


@kernel("AddRmsNormDynamicMxQuant", timing_only=True)
def add_rms_norm_dynamic_mx_quant(
    build: Builder,
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    *,
    dst_type: int = 0,
) -> None:
    count = prod(x1.shape[:-1])
    inputs, weights = [in_rows(x1, count), in_rows(x2, count)], [t for t in (gamma, beta) if t]
    outputs = [*_results(build, inputs[0], dst_type), build.result(inputs[0].shape, x1.dtype)]
    instructions = "cast*4 add*2 mul*3 " + "add " * bool(beta) + _quantising(x1, dst_type)
    timed_rows(build, inputs, outputs, lambda *size: _steps(build, instructions, *size), weights)
