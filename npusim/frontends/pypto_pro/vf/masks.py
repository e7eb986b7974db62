"""Making masks, and the ops that take masks and registers alike."""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, UINT8, Array, DType
from npusim.frontends.pypto_pro.parser_errors import require
from npusim.frontends.pypto_pro.vf.enums import ENUMS, choice
from npusim.frontends.pypto_pro.vf.machine import Machine, op, scalar
from npusim.frontends.pypto_pro.vf.values import Mask, Register, expect
from npusim.program.meanings import registers
from npusim.program.meanings.registers import REGISTER_BYTES


@lru_cache(maxsize=2048)
def _pattern(name: str, width: int) -> Mask:
    return Mask.of(registers.pattern(name, REGISTER_BYTES // width), width)


def _fresh(name: str, dtype: DType | None) -> Mask:
    expect(DType, dtype or FLOAT32)
    made = _pattern(name, (dtype or FLOAT32).size_bytes)
    return Mask(made.bits, made.width, made.known)


@op()
def create_mask(machine: Machine, pattern: object = None, dtype: DType | None = None) -> Mask:
    return _fresh(choice(pattern, "MaskPattern"), dtype)


@op()
def update_mask(machine: Machine, scalar: int, dtype: DType | None = None) -> Mask:
    # The count is unsigned, so a negative one selects every lane.
    return _fresh(f"VL{min(operator.index(scalar) % 2**32, REGISTER_BYTES)}", dtype)


@op()
def get_mask_spr(machine: Machine, width: object = None) -> Mask:
    lane_bytes = 4 if choice(width, "MaskWidth") == "B32" else 2
    packed = np.frombuffer((machine.vector_mask % 2**128).to_bytes(16, "little"), np.uint8)
    return _spread(packed[: 32 // lane_bytes], lane_bytes)


@op()
def mask_gen_with_reg_tensor(machine: Machine, src: Register, offset: int = 0) -> Mask:
    expect(Register, src)
    width = src.dtype.size_bytes
    require(width in (2, 4), f"a mask is made from 16-bit or 32-bit lanes, not {src.dtype}")
    require(0 <= offset < 8 * width, f"the offset runs from 0 to {8 * width - 1}, not {offset}")
    machine.counts["move", src.dtype] += 1
    return _spread(src.viewed(UINT8).reshape(8 * width, -1)[offset], width)


def _spread(packed: Array, width: int) -> Mask:
    return Mask(registers.unpacked_bits(packed).repeat(width), width)


def _comparison(name: str, function: Callable[..., Any]) -> None:
    @op(name, lanewise=True)
    def compare(
        machine: Machine, a: Register, b: Any, preg: Mask, cmp_dtype: DType | None = None
    ) -> Mask:
        expect(Register, a)
        expect(Mask, preg)
        dtype, is_register = cmp_dtype or a.dtype, type(b) is Register
        machine.counts["compare" if is_register else "compares", dtype] += 1
        found = function(a.viewed(dtype), b.viewed(dtype) if is_register else scalar(b, dtype))
        return Mask.of(found & preg.bits[:: dtype.size_bytes], dtype.size_bytes)


def _bitwise(name: str, function: Callable[..., Any]) -> None:
    @op(name, lanewise=True)
    def bitwise(
        machine: Machine,
        src0: Any,
        src1: Any,
        preg: Mask,
        mode: object = None,
        dtype: DType | None = None,
    ) -> Mask | Register:
        if type(src0) is Mask:
            expect(Mask, src1, preg)
            return Mask(function(src0.bits, src1.bits) & preg.bits, src0.width)
        expect(Register, src0, src1)
        dtype = dtype or src0.dtype
        machine.counts["bitwise", dtype] += 1
        values = function(src0.viewed(UINT8), src1.viewed(UINT8)).view(dtype.numpy)
        return machine.masked(values, dtype, preg, mode)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _comparison(_name, getattr(operator, _name))
for _name in ("and_", "or_", "xor"):
    _bitwise(_name, getattr(operator, _name))


@op(lanewise=True)
def not_(machine: Machine, src: Any, preg: Mask, mode: object = None) -> Mask | Register:
    expect(Mask, preg)
    if type(src) is Mask:
        return Mask(~src.bits & preg.bits, src.width)
    expect(Register, src)
    machine.counts["bitwise", src.dtype] += 1
    return machine.masked((~src.viewed(UINT8)).view(src.dtype.numpy), src.dtype, preg, mode)


@op(lanewise=True)
def select(
    machine: Machine, src0: Any, src1: Any, preg: Mask, mode: object = None
) -> Mask | Register:
    expect(Mask, preg)
    if type(src0) is Mask:
        expect(Mask, src1)
        return Mask(np.where(preg.bits, src0.bits, src1.bits), src0.width)
    expect(Register, src0, src1)
    dtype = src0.dtype
    machine.counts["select", dtype] += 1
    lanes = preg.bits[:: dtype.size_bytes]
    return Register(np.where(lanes, src0.values, src1.viewed(dtype)), dtype)


@op(lanewise=True)
def move(
    machine: Machine, src: Any, preg: Mask | None = None, mode: object = None
) -> Mask | Register:
    require(
        mode is None or choice(mode, "MergeMode") == "MERGING", "vf.move only merges; drop `mode`"
    )
    if preg is not None:
        expect(Mask, preg)
    if type(src) is Mask:
        return Mask(src.bits & preg.bits if preg else src.bits, src.width)
    expect(Register, src)
    machine.counts["move", src.dtype] += 1
    if preg is None:
        return Register(src.values, src.dtype)
    return machine.masked(src.values, src.dtype, preg, ENUMS["MergeMode"]["MERGING"])
