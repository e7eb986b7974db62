"""Arithmetic on registers, lane by lane."""

from collections.abc import Callable
from typing import Any

import numpy as np

from npusim.base.dtypes import FLOAT32, Array, DType, dtype_of, widened
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError
from npusim.frontends.pypto_pro.vf.enums import choice
from npusim.frontends.pypto_pro.vf.machine import Machine, op, scalar
from npusim.frontends.pypto_pro.vf.values import Mask, Register, expect
from npusim.program.meanings import registers
from npusim.program.meanings.registers import fused
from npusim.program.meanings.tile_arithmetic import divide

FLOATS = "f16 f32"
WIDE_INTEGERS = "i16 u16 i32 u32"
_INTEGERS = f"i8 u8 {WIDE_INTEGERS} i64 u64"
_ANY = f"{_INTEGERS} bf16 {FLOATS}"
_MULTIPLIABLE = f"{WIDE_INTEGERS} i64 u64 bf16 {FLOATS}"
_SIGNED = f"i8 i16 i32 i64 {FLOATS}"

# The operands after the first (r: a register, s: a scalar, x: either), the meaning, the machine
# instructions and the dtypes. With d, the meaning also gets what the target holds.
_TABLE: dict[str, tuple[str, Callable[..., Any], str, str]] = {
    "abs": ("", np.abs, "abs", _SIGNED),
    "neg": ("", np.negative, "muls", _SIGNED),
    "relu": ("", lambda a: np.maximum(a, 0), "relu", f"i32 i64 {FLOATS}"),
    "exp": ("", np.exp, "exp", FLOATS),
    "sqrt": ("", np.sqrt, "sqrt", FLOATS),
    "ln": ("", np.log, "ln", FLOATS),
    "log": ("", np.log, "ln", FLOATS),
    "log2": ("", np.log2, "ln muls", FLOATS),
    "log10": ("", np.log10, "ln muls", FLOATS),
    "truncate": ("", np.trunc, "cast", f"bf16 {FLOATS}"),
    "add": ("r", np.add, "add", _ANY),
    "sub": ("r", np.subtract, "sub", _ANY),
    "mul": ("r", np.multiply, "mul", _MULTIPLIABLE),
    "div": ("r", divide, "div", f"{WIDE_INTEGERS} i64 u64 {FLOATS}"),
    "max": ("r", np.maximum, "max", _ANY),
    "min": ("r", np.minimum, "min", _ANY),
    "abs_sub": ("r", lambda a, b: np.abs(a - b), "sub", FLOATS),
    "prelu": ("r", registers.leaky, "mul", FLOATS),
    "adds": ("s", np.add, "adds", _ANY),
    "subs": ("s", np.subtract, "adds", _ANY),
    "muls": ("s", np.multiply, "muls", f"{WIDE_INTEGERS} i64 u64 {FLOATS}"),
    "maxs": ("s", np.maximum, "maxs", _ANY),
    "mins": ("s", np.minimum, "maxs", _ANY),
    "leaky_relu": ("s", registers.leaky, "muls", FLOATS),
    "shift_left": ("x", np.left_shift, "shift", _INTEGERS),
    "shift_right": ("x", np.right_shift, "shift", _INTEGERS),
    "axpy": ("sd", fused, "axpy", FLOATS),
    "mul_add_dst": ("rd", fused, "axpy", _MULTIPLIABLE),
    "mul_dst_add": ("rd", lambda a, b, held: fused(held, a, b), "axpy", f"bf16 {FLOATS}"),
}


def checker(name: str, dtypes: str) -> Callable[[Any], DType]:
    """A function that gives a register's dtype, if the op takes it."""
    allowed = dict.fromkeys(map(dtype_of, dtypes.split()))

    def check(src: Any) -> DType:
        if type(src) is not Register:
            expect(Register, src)
        if src.dtype not in allowed:
            listed = ", ".join(map(str, allowed))
            raise ParserSyntaxError(
                f"vf.{name} takes {listed}, not {src.dtype}; convert it with vf.astype"
            )
        return src.dtype  # type: ignore[no-any-return]

    return check


def _second(src: Any, dtype: DType) -> Array:
    """The lanes of a later operand. Integers are read as the first operand's type."""
    if type(src) is not Register:
        expect(Register, src)
    if src.dtype is not dtype and not src.dtype.kind == dtype.kind == "int":
        raise ParserSyntaxError(
            f"the operands are {dtype} and {src.dtype}; convert one with vf.astype"
        )
    return src.viewed(dtype)  # type: ignore[no-any-return]


def _define(name: str, form: str, function: Callable[..., Any], cost: str, dtypes: str) -> None:
    check, instructions, reads_target = checker(name, dtypes), cost.split(), "d" in form

    def unary(
        machine: Machine, src: Register, preg: Mask, mode: object = None, precision: object = None
    ) -> Register:
        dtype = check(src)
        for instruction in instructions:
            machine.counts[instruction, dtype] += 1
        return machine.masked(function(src.values), dtype, preg, mode)

    def binary(
        machine: Machine,
        src0: Register,
        src1: Any,
        preg: Mask,
        mode: object = None,
        dtype: DType | None = None,
    ) -> Register:
        if dtype is not None:
            expect(Register, src0)
            src0 = Register(src0.viewed(dtype), dtype)
        dtype = check(src0)
        machine.counts[cost, dtype] += 1
        is_scalar = form[0] == "s" or (form == "x" and type(src1) is not Register)
        other = scalar(src1, dtype) if is_scalar else _second(src1, dtype)
        held = [machine.previous(dtype)] if reads_target else []
        values = function(src0.values, other, *held)
        return machine.masked(values, dtype, preg, mode)

    op(name, lanewise=True)(binary if form else unary)


def _define_carrying(name: str, is_sub: bool) -> None:
    check = checker(name, "i32 u32")

    @op(name)
    def carrying(
        machine: Machine, src0: Register, src1: Any, carry: Mask, preg: Mask, mode: object = None
    ) -> tuple[Mask, Register]:
        dtype = check(src0)
        expect(Mask, carry, preg)
        machine.counts["add", dtype] += 1
        # A subtraction adds the complement, so a set bit means that nothing is borrowed.
        other = ~_second(src1, dtype) if is_sub else _second(src1, dtype)
        carried, values = registers.add_with_carry(src0.values, other, carry.bits[::4])
        return Mask.of(carried & preg.bits[::4], 4), machine.masked(values, dtype, preg)


for _name, _entry in _TABLE.items():
    _define(_name, *_entry)
_define_carrying("addc", is_sub=False)
_define_carrying("subc", is_sub=True)
_check_mull, _check_exp_sub = checker("mull", "i32 u32"), checker("exp_sub", FLOATS)


@op()
def mull(
    machine: Machine, src0: Register, src1: Register, preg: Mask, mode: object = None
) -> tuple[Register, ...]:
    dtype = _check_mull(src0)
    machine.counts["mul", dtype] += 1
    halves = registers.long_multiply(src0.values, _second(src1, dtype))
    return tuple(machine.masked(half, dtype, preg) for half in halves)


@op(lanewise=True)
def exp_sub(
    machine: Machine,
    src0: Register,
    src1: Register,
    preg: Mask,
    layout: object = None,
    dtype: DType | None = None,
) -> Register:
    source = _check_exp_sub(src0)
    machine.counts["exp", FLOAT32] += 1
    a, b = src0.values, _second(src1, source)
    if source is not FLOAT32:
        part = slice(choice(layout, "CastLayout") != "ZERO", None, 2)
        a, b = widened(a[part]), widened(b[part])
    return machine.masked(np.exp(a - b), FLOAT32, preg)
