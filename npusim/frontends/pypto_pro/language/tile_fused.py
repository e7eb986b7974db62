"""Tile ops that do several steps in one call."""

from functools import partial
from typing import Any

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType
from npusim.base.tensor import Tensor
from npusim.frontends.pypto_pro import tile_dtypes as td
from npusim.frontends.pypto_pro.language.conversions import RoundMode, cast_work
from npusim.frontends.pypto_pro.language.tile_elementwise import BINARY, UNARY, Op
from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.tile_operands import Operands, steps_over
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Compute
from npusim.program.meanings.tile_arithmetic import in_float32, multiply_add, overlaid, relu

_TWO_OR_FOUR_BYTES = (*td.INT16S, *td.INT32S, *td.FLOATS)


def _work(call: Operands, op: Op, dst: Tensor, *srcs: Tensor) -> Compute:
    return call.work(in_float32(op.function), [dst], srcs, steps_over(dst, op.instructions))


def _then_relu(kind: str, dtypes: td.DTypes, /, out: Tile, lhs: Tile, rhs: Tile) -> None:
    """As on the device, the first result overwrites `lhs`."""
    call = Operands(f"{kind}_relu", out=out, lhs=lhs, rhs=rhs)
    call.dtype(dtypes, "out", "lhs", "rhs")
    dst, left, right = call.alike("out", "lhs", "rhs")
    call.issue(_work(call, BINARY[kind], left, left, right), _work(call, UNARY["relu"], dst, left))


def _then_cast(
    kind: str,
    has_relu: bool,
    /,
    out: Tile,
    lhs: Tile,
    rhs: Tile,
    *,
    target_type: DType,
    mode: RoundMode = RoundMode.CAST_ROUND,
) -> None:
    """As on the device, the value before the cast overwrites `lhs`."""
    call = Operands(f"{kind}{'_relu' * has_relu}_cast", out=out, lhs=lhs, rhs=rhs)
    call.dtype(td.IEEE_FLOATS if has_relu else BINARY[kind].dtypes, "lhs", "rhs")
    call.require(target_type is out.dtype, f"target_type must be the dtype of out, {out.dtype}")
    dst, left, right = call.alike("out", "lhs", "rhs")
    works = [_work(call, BINARY[kind], left, left, right)]
    if has_relu:
        works.append(_work(call, UNARY["relu"], left, left))
    call.issue(*works, cast_work(call, dst, left, mode))


def _accumulate(call: Operands, op: Op) -> None:
    """An op of all the call's tiles, the destination included."""
    call.dtype(op.dtypes, *call.tiles)
    dst, *srcs = call.alike(*call.tiles)
    call.issue(_work(call, op, dst, *srcs, dst))


@export()
def fused_mul_add(out: Tile, lhs: Tile, rhs: Tile) -> None:
    op = Op(lambda a, b, old: multiply_add(old, a, b), _TWO_OR_FOUR_BYTES, "axpy")
    _accumulate(Operands("fused_mul_add", out=out, lhs=lhs, rhs=rhs), op)


@export()
def fused_mul_add_relu(out: Tile, a: Tile, b: Tile) -> None:
    op = Op(lambda a, b, old: relu(multiply_add(old, a, b)), _TWO_OR_FOUR_BYTES, "axpy relu")
    _accumulate(Operands("fused_mul_add_relu", out=out, a=a, b=b), op)


@export()
def mul_add_dst(out: Tile, lhs: Tile, rhs: Tile) -> None:
    call = Operands("mul_add_dst", out=out, lhs=lhs, rhs=rhs)

    def function(a: Array, b: Array, old: Array) -> Any:
        return (a * b).astype(out.dtype.numpy).astype(old.dtype) + old

    _accumulate(call, Op(function, BINARY["mul"].dtypes, "mul add"))


@export()
def addc(out: Tile, a: Tile, b: Tile, c: Tile) -> None:
    call = Operands("addc", out=out, a=a, b=b, c=c)
    call.dtype(_TWO_OR_FOUR_BYTES, *call.tiles)
    dst, *srcs = call.alike(*call.tiles)
    call.run(lambda x, y, z: x + y + z, dst, srcs, steps_over(dst, "add add"))


@export()
def axpy(out: Tile, src: Tile, alpha: Any) -> None:
    call = Operands("axpy", out=out, src=src)
    widens = (src.dtype, out.dtype) == (dt.FLOAT16, dt.FLOAT32)
    dtype = call.dtype(td.IEEE_FLOATS, "src", "src" if widens else "out")
    given = getattr(alpha, "dtype", dtype)
    call.require(given is dtype, f"a run-time alpha must be {dtype}, as src is, not {given}")
    factor = call.scalar("alpha", alpha, dtype)
    dst, view = call.alike("out", "src")
    function = in_float32(lambda x, old, a: multiply_add(x, a, old), factor)
    call.run(function, dst, [view, dst], steps_over(dst, "cast axpy" if widens else "axpy"))


def _part(kind: str, dtypes: td.DTypes, /, out: Tile, src0: Tile, src1: Tile) -> None:
    call, op = Operands(f"part{kind}", out=out, src0=src0, src1=src1), BINARY[kind]
    call.dtype(dtypes, "out", "src0", "src1")
    dst, srcs = out.view(), [src0.view(), src1.view()]
    if not dst.elements:
        return
    shapes = [view.shape for view in srcs]
    call.require(
        dst.shape in shapes and tuple(map(max, *shapes)) == dst.shape,
        f"one source must have the valid shape of out, {list(dst.shape)}, and the other no larger "
        f"a one; they have {list(shapes[0])} and {list(shapes[1])}",
    )
    function = in_float32(partial(overlaid, op.function))
    call.run(function, dst, srcs, steps_over(dst, op.instructions))


export("add_relu")(partial(_then_relu, "add", UNARY["relu"].dtypes))
export("sub_relu")(partial(_then_relu, "sub", td.IEEE_FLOATS))
export("add_relu_cast")(partial(_then_cast, "add", True))
export("sub_relu_cast")(partial(_then_cast, "sub", True))
export("mul_cast")(partial(_then_cast, "mul", False))
for _kind in ("add", "max", "min"):
    export(f"part{_kind}")(partial(_part, _kind, td.NUMBERS))
export("partmul")(partial(_part, "mul", (*td.SHORT_INTEGERS, *td.FLOATS)))
