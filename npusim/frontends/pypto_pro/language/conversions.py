"""Casts and quantisation of tiles."""

from collections.abc import Callable
from enum import Enum
from functools import partial

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.tile_operands import Operands, steps_over
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Compute
from npusim.program.meanings import tile_arithmetic as arithmetic
from npusim.program.meanings.microscaling import codes, numbers
from npusim.program.meanings.register_casts import TARGETS
from npusim.program.meanings.rounding import convert
from npusim.program.steps import cast_steps

RoundMode = Enum(
    "RoundMode",
    ["CAST_NONE", "CAST_RINT", "CAST_ROUND", "CAST_FLOOR", "CAST_CEIL", "CAST_TRUNC", "CAST_ODD"],
)
QuantMode = Enum("QuantMode", ["SYM", "ASYM"])
export()(RoundMode)
export()(QuantMode)


def _is_coded(dtype: dt.DType) -> bool:
    """Whether its values are held as bytes, NumPy having no such dtype."""
    return dtype.numpy == np.uint8 and dtype is not dt.UINT8


def _recoded(source: dt.DType, dst: Tensor, mode: str, saturate: bool, values: Array) -> Array:
    return codes(numbers(values, source), dst.dtype, mode, saturate)[:, : dst.shape[1]]


def cast_work(call: Operands, dst: Tensor, src: Tensor, mode: RoundMode) -> Compute:
    """Integers saturate, and floats overflow."""
    mode_name = call.mode(mode, RoundMode)
    if mode is RoundMode.CAST_ODD and (src.dtype, dst.dtype) != (dt.FLOAT32, dt.FLOAT16):
        raise call.error("CAST_ODD converts only float32 to float16; use another mode")
    saturate = dst.dtype.kind == "int"
    function: Callable[..., Array] = partial(
        convert, dtype=dst.dtype, mode_name=mode_name, saturate=saturate
    )
    if _is_coded(src.dtype) or _is_coded(dst.dtype):
        cause = f"it cannot convert {src.dtype} to {dst.dtype}; go through another dtype"
        call.require(dst.dtype.name in TARGETS.get(src.dtype.name, "").split(), cause)
        function = partial(_recoded, src.dtype, dst, mode_name, saturate)
    (move,) = steps_over(dst, "move")
    casts = cast_steps(src.dtype, dst.dtype, move.elements)
    steps = [step._replace(calls=step.calls * move.calls) for step in casts]
    return call.work(function, [dst], [src], steps or [move])


@export()
def cast(out: Tile, src: Tile, *, mode: RoundMode = RoundMode.CAST_ROUND) -> None:
    call = Operands("cast", out=out, src=src)
    dst, view = call.alike("out", "src")
    if out.packed_axis is not None or src.packed_axis is not None:
        call.require(0 not in (out.packed_axis, src.packed_axis), "a 4-bit tile must be in ND")
        dst, view = (tile.stored().view(tile.in_bytes(dst.shape)) for tile in (out, src))
    call.issue(cast_work(call, dst, view, mode))


def _per_row(call: Operands, matrix: Tensor, *names: str) -> list[Tensor]:
    call.dtype((dt.FLOAT32,), *names)
    return [call.corner(name, (matrix.shape[0], 1)) for name in names]


@export()
def quant(
    out: Tile,
    src: Tile,
    scale: Tile,
    *,
    mode: QuantMode = QuantMode.SYM,
    offset: Tile | None = None,
) -> None:
    call = Operands("quant", out=out, src=src, scale=scale)
    has_offset = call.mode(mode, QuantMode) == "ASYM"
    if has_offset:
        call.require(offset is not None, "QuantMode.ASYM needs zero points; pass offset=")
        call.add("offset", offset)
    call.dtype((dt.FLOAT32,), "src")
    dtype = call.dtype((dt.UINT8 if has_offset else dt.INT8,), "out")
    dst, view = call.alike("out", "src")
    factors = _per_row(call, dst, *(["scale", "offset"] if has_offset else ["scale"]))
    steps = steps_over(view, "mul cast add" if has_offset else "mul")
    steps += cast_steps(dt.FLOAT32, dtype, dst.elements)
    call.run(partial(arithmetic.quantize, dtype), dst, [view, *factors], steps)


@export()
def dequant(out: Tile, src: Tile, scale: Tile, offset: Tile) -> None:
    call = Operands("dequant", out=out, src=src, scale=scale, offset=offset)
    call.dtype((dt.FLOAT32,), "out")
    dtype = call.dtype((dt.INT8, dt.INT16), "src")
    dst, view = call.alike("out", "src")
    steps = cast_steps(dtype, dt.FLOAT32, dst.elements) + steps_over(dst, "sub mul")
    call.run(arithmetic.dequantize, dst, [view, *_per_row(call, dst, "scale", "offset")], steps)
