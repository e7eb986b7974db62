"""Arithmetic on tiles, element by element."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.tensor import Space, Tensor, ceil_div
from npusim.frontends.pypto_pro import tile_dtypes as td
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.layouts import matrix_of
from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.tile_operands import Operands, steps_over
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Compute, Step
from npusim.program.meanings import tile_arithmetic as arithmetic
from npusim.program.meanings.tile_arithmetic import in_float32


class Op(NamedTuple):
    """`with_scalar` names the instructions of the form with a scalar, if there is one."""

    function: Callable[..., Any]
    dtypes: td.DTypes
    instructions: str
    with_scalar: str = ""


_WIDE_INTEGERS = (*td.INT16S, *td.INT32S, *td.INT64S)
UNARY = {
    "abs": Op(np.abs, (dt.INT8, dt.INT16, dt.INT32, *td.IEEE_FLOATS), "abs"),
    "neg": Op(np.negative, (*_WIDE_INTEGERS, *td.FLOATS), "muls"),
    "relu": Op(arithmetic.relu, (dt.INT32, *td.IEEE_FLOATS), "relu"),
    "exp": Op(np.exp, td.IEEE_FLOATS, "exp"),
    "log": Op(np.log, td.IEEE_FLOATS, "ln"),
    "sqrt": Op(np.sqrt, td.IEEE_FLOATS, "sqrt"),
    "rsqrt": Op(arithmetic.rsqrt, td.IEEE_FLOATS, "rsqrt"),
    "recip": Op(np.reciprocal, td.IEEE_FLOATS, "reciprocal"),
}
BINARY = {
    "add": Op(np.add, td.NUMBERS, "add", "adds"),
    "sub": Op(np.subtract, td.NUMBERS, "sub", "adds"),
    "mul": Op(np.multiply, (*_WIDE_INTEGERS, *td.FLOATS), "mul", "muls"),
    "div": Op(arithmetic.divide, (*_WIDE_INTEGERS, *td.IEEE_FLOATS), "div", "div"),
    "max": Op(np.maximum, td.NUMBERS, "max", "maxs"),
    "min": Op(np.minimum, td.NUMBERS, "min", "maxs"),
    "and_": Op(np.bitwise_and, td.SHORT_INTEGERS, "bitwise", "bitwise"),
    "xor": Op(np.bitwise_xor, td.SHORT_INTEGERS, "bitwise"),
    "shl": Op(np.left_shift, td.INTEGERS, "shift"),
    "shr": Op(np.right_shift, td.INTEGERS, "shift"),
}


def _unary(name: str, op: Op, /, out: Tile, src: Tile) -> None:
    call = Operands(name, out=out, src=src)
    call.dtype(op.dtypes, "out", "src")
    dst, *srcs = call.alike("out", "src")
    call.run(in_float32(op.function), dst, srcs, steps_over(dst, op.instructions))


def binary(name: str, op: Op, /, out: Tile, lhs: Tile, rhs: Any) -> None:
    _binary(Operands(name, out=out, lhs=lhs), op, rhs)


def _add_rhs(call: Operands, rhs: Any, is_scalar: bool, *names: str) -> tuple[list[str], list[Any]]:
    """The tiles' names and the scalars, with `rhs` among one or the other."""
    if is_scalar:
        return [*names], [call.scalar("rhs", rhs, call.tiles[names[0]].dtype)]
    call.add("rhs", rhs)
    return [*names, "rhs"], []


def _binary(call: Operands, op: Op, rhs: Any) -> None:
    is_scalar = bool(op.with_scalar) and isinstance(rhs, int | float | np.number)
    names, scalars = _add_rhs(call, rhs, is_scalar, "out", "lhs")
    call.dtype(op.dtypes, *names)
    dst, *srcs = call.alike(*names)
    steps = steps_over(dst, op.with_scalar if scalars else op.instructions)
    call.run(in_float32(op.function, *scalars), dst, srcs, steps)


@export()
def xor(out: Tile, lhs: Tile, rhs: Tile, tmp: Tile) -> None:
    call = Operands("xor", out=out, lhs=lhs, rhs=rhs, tmp=tmp)
    _binary(call, BINARY["xor"], rhs)


@export()
def expands(out: Tile, scalar: Any) -> None:
    is_matrix = isinstance(out, Tile) and out.space is Space.L1
    call = Operands("expands", Space.L1 if is_matrix else Space.UB, out=out)
    call.form = call.space
    value = call.scalar("scalar", scalar, call.dtype(td.NUMBERS, "out"))
    dst = matrix_of(out).cover()[0] if is_matrix else out.view()
    call.run(lambda: value, dst, [], steps_over(dst, "duplicate"))


@export()
def fill_index(out: Tile, start: int) -> None:
    call = Operands("fill_index", out=out)
    first = call.scalar("start", start, call.dtype((*td.INT16S, *td.INT32S), "out"))
    call.require(out.shape[0] == 1, f"out must have one row, not {out.shape[0]}")
    dst = out.view()
    call.run(lambda: first + np.arange(dst.shape[1]), dst, [], steps_over(dst, "duplicate adds"))


def _mask(call: Operands, name: str, data: Tensor) -> Tensor:
    call.dtype((dt.UINT8,), name)
    return call.corner(name, (data.shape[0], ceil_div(data.shape[1], 8)))


def _compare(name: str, /, out: Tile, lhs: Tile, rhs: Any) -> None:
    call = Operands(name, out=out, lhs=lhs)
    names, scalars = _add_rhs(call, rhs, not isinstance(rhs, Tile), "lhs")
    call.dtype(td.NUMBERS, *names)
    srcs = call.alike(*names)
    compare = getattr(operator, name)
    function = in_float32(lambda a, b: arithmetic.pack_mask(compare(a, b)), *scalars)
    steps = steps_over(srcs[0], "compares" if scalars else "compare")
    call.run(function, _mask(call, "out", srcs[0]), srcs, steps)


@export()
def select(out: Tile, mask: Tile, lhs: Tile, rhs: Any, tmp: Tile) -> None:
    call = Operands("select", out=out, mask=mask, lhs=lhs, tmp=tmp)
    names, scalars = _add_rhs(call, rhs, not isinstance(rhs, Tile), "out", "lhs")
    call.dtype((*td.INTEGERS, *td.IEEE_FLOATS) if scalars else td.NUMBERS, *names)
    dst, *srcs = call.alike(*names)
    srcs.append(_mask(call, "mask", dst))
    steps = steps_over(dst, "select")
    call.run(lambda *tiles: arithmetic.select(tiles[-1], *tiles[:-1], *scalars), dst, srcs, steps)


def _set_mask(name: str, bits: int | None = None) -> None:
    """Tile ops set the mask for themselves, so the user's shows only in vf.get_mask_spr."""
    core = current_core()
    if bits is not None or name == "reset_mask":
        core.state["vector mask"] = -1 if bits is None else bits
    steps = (Step(name, dt.UINT64, 1),)
    core.issue(Compute(name, lambda: None, (), (), steps, core.pipe("S")))


@export()
def set_vec_mask(mask_high: int, mask_low: int) -> None:
    is_whole = all(isinstance(half, int | np.integer) for half in (mask_high, mask_low))
    Operands("set_vec_mask").require(is_whole, "mask_high and mask_low must be integers")
    _set_mask("set_vec_mask", int(mask_high) << 64 | int(mask_low) % 2**64)


for _name, _op in UNARY.items():
    export(_name)(partial(_unary, _name, _op))
for _name in ("add", "sub", "mul", "div", "and_", "shl", "shr"):
    export(_name)(partial(binary, _name, BINARY[_name]))
export("muls")(partial(binary, "muls", BINARY["mul"]))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    export(_name)(partial(_compare, _name))
for _name in ("reset_mask", "set_mask_count", "set_mask_norm"):
    export(_name)(partial(_set_mask, _name))
