"""Changing a register's dtype."""

from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.vf.enums import ENUMS, choice
from npusim.frontends.pypto_pro.vf.machine import Machine, op, scalar
from npusim.frontends.pypto_pro.vf.values import Mask, Register, expect
from npusim.frontends.pypto_pro.vf.vf_arithmetic import checker
from npusim.program.meanings import register_casts as formats
from npusim.program.meanings.registers import spaced

_PLACES = {name: place for place, name in enumerate(ENUMS["CastLayout"].__members__)}
_check_muls_cast = checker("muls_cast", "f32")


def _converted(
    src: Register, dtype: DType, mask: Mask, layout: object, rounding: str, saturate: bool
) -> Register:
    """The narrower dtype uses one lane in each group of 2 or 4, and `layout` says which."""
    expect(Mask, mask)
    values, source = src.values, src.dtype
    taken, made = formats.elements_per_lane(source), formats.elements_per_lane(dtype)
    source_size, size = source.size_bytes * made, dtype.size_bytes * taken
    ratio = max(source_size, size) // min(source_size, size)
    place = _PLACES[choice(layout, "CastLayout")] if ratio > 1 else 0
    if place >= ratio:
        raise ParserSyntaxError(f"from {source} to {dtype}, the layout is ZERO or ONE")
    active = mask.bits[::source_size]
    if source_size < size:
        values, active = values[place::ratio], active[place::ratio].repeat(taken)
    result = formats.encoded(formats.decoded(values, source), dtype, rounding, saturate)
    if mask.partial(source_size) is not None:
        result = np.where(active, result, np.zeros((), result.dtype))
    return Register(spaced(result, ratio, place) if source_size > size else result, dtype)


@op(lanewise=True)
def astype(
    machine: Machine,
    src: Register,
    preg: Mask,
    dtype: Any = None,
    layout: object = None,
    round_mode: object = None,
    saturate: object = None,
    mode: object = None,
) -> Register:
    expect(Register, src)
    source = src.dtype
    require(dtype, "vf.astype needs a `dtype`")
    expect(DType, dtype)
    require(choice(mode, "MergeMode") == "ZEROING", "vf.astype cannot merge; drop `mode`")
    if dtype.name not in (targets := formats.TARGETS.get(source.name, "").split()):
        raise ParserSyntaxError(
            f"vf.astype cannot convert {source} to {dtype}; go through one of: {', '.join(targets)}"
        )
    machine.counts["cast", dtype if dtype.size_bytes > source.size_bytes else source] += 1
    rounding = choice(round_mode, "VFRoundMode").replace("HYBRID", "ROUND")
    saturates = choice(saturate, "SaturateMode") == "ON" and dtype is not dt.FLOAT32
    saturates |= source is dt.INT16 and dtype is dt.UINT32
    return _converted(src, dtype, preg, layout, rounding, saturates)


@op(lanewise=True)
def muls_cast(
    machine: Machine,
    src: Register,
    factor: float,
    preg: Mask,
    dtype: DType = dt.FLOAT16,
    layout: object = None,
) -> Register:
    source = _check_muls_cast(src)
    require(dtype is dt.FLOAT16, f"vf.muls_cast gives float16, not {dtype}")
    machine.counts["muls", source] += 1
    scaled = Register(src.values * scalar(factor, source), source)
    return _converted(scaled, dtype, preg, layout, "CAST_ROUND", False)


@op(lanewise=True)
def bit_cast(machine: Machine, src: Register, dtype: Any = dt.FLOAT32) -> Register:
    expect(Register, src)
    expect(DType, dtype)
    return Register(src.viewed(dtype), dtype)
