"""Quantised formats by name, with those that a tensor holds as bytes or as words."""

from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType, widened
from npusim.base.errors import require
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.ops.call_plan import Plan
from npusim.ops.fused.hosted import one_of
from npusim.program.meanings import register_casts as casts
from npusim.program.meanings.hifloat8 import HIFLOAT8

FLOAT4 = ("float4_e2m1", "float4_e1m2")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2")
LARGEST = {
    **{"int4": 7, "int8": 127, "float4_e2m1": 6, "float4_e1m2": 1.75},
    **{"float8_e4m3fn": 448, "float8_e5m2": 57344, "hifloat8": 32768},
}
_CODED = {
    dtype.name: dtype
    for dtype in (casts.INT4, casts.FLOAT4_E2M1, casts.FLOAT4_E1M2, casts.FLOAT8_E8M0, HIFLOAT8)
}


def require_format(plan: Plan, name: str, format: str, choices: tuple[str, ...]) -> None:
    """The narrow floats came together, with the cube that multiplies them."""
    one_of(name, format, choices)
    has_it = "int" in format or plan.product.multiplies(dt.FLOAT8_E4M3)
    require(has_it, f"{name} is {format}, which {plan.product.name} lacks")


def packing(format: str | None) -> int:
    """The values in one element of a tensor."""
    return 8 if format == "int4" else 2 if format in FLOAT4 else 1


def holder(format: str) -> DType:
    return dt.INT32 if format == "int4" else dt.UINT8 if format in _CODED else dt.dtype_of(format)


def new_quantised(plan: Plan, shape: Shape, format: str) -> Tensor:
    count = packing(format)
    require(
        shape[-1] % count == 0, f"{format} needs a last dimension that is a multiple of {count}"
    )
    return plan.output((*shape[:-1], shape[-1] // count), holder(format))


def encode(values: Array, format: str, mode: str = "rint") -> Array:
    """Rounded and saturated, as a flat array of the dtype that holds the format."""
    flat = np.asarray(values, np.float32).reshape(-1)
    codes = casts.encoded(flat, _CODED.get(format) or dt.dtype_of(format), mode, True)
    return codes.view(holder(format).numpy)


def decode(codes: Array, format: str | None, axis: int = -1) -> Any:
    """The numbers that a tensor holds. Those that share an element lie along `axis`."""
    if format not in _CODED:
        return widened(codes)
    lanes = np.ascontiguousarray(codes.swapaxes(axis, -1)).view(np.uint8)
    numbers = casts.decoded(lanes.reshape(-1), _CODED[format])
    return numbers.reshape(*lanes.shape[:-1], -1).swapaxes(axis, -1)


def quantise_rows(values: Array, format: str = "int8") -> tuple[Array, Array]:
    """The codes, and the scale of each row of the last axis."""
    scale = np.abs(values).max(-1, keepdims=True, initial=0) / np.float32(LARGEST[format])
    return encode(values / np.where(scale == 0, 1, scale), format), scale


def block_peaks(values: Array, sizes: dict[int, int]) -> Array:
    """The largest magnitude in each block, whose size along some axes is given."""
    peaks = np.abs(values)
    for axis, size in sizes.items():
        peaks = np.maximum.reduceat(peaks, np.arange(0, values.shape[axis], size), axis)
    return peaks


def spread(blocks: Array, sizes: dict[int, int], shape: Shape) -> Array:
    """Each block's value, for each of its elements."""
    for axis, size in sizes.items():
        blocks = blocks.take(np.arange(shape[axis]) // size, axis)
    return blocks


def blocked_shape(shape: Shape, sizes: dict[int, int]) -> Shape:
    blocks = list(shape)
    for axis, size in sizes.items():
        blocks[axis] = ceil_div(shape[axis], size)
    return tuple(blocks)
