"""Reductions of a tile's rows or columns, and broadcasts back along them.

`dim=0` means one value for each row, and `dim=1` one for each column.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor
from npusim.frontends.pypto_pro import tile_dtypes as td
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.language.tile_elementwise import BINARY, binary
from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.tile_operands import Operands, steps_over
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Step
from npusim.program.meanings.tile_arithmetic import column_sums, in_float32


class _Reduction(NamedTuple):
    """`instructions` combine two registers; `dtypes` are by `dim`."""

    function: Callable[..., Any]
    instructions: str
    dtypes: tuple[td.DTypes, td.DTypes]


_SUM_DTYPES = (dt.INT16, dt.INT32, *td.INT64S, *td.IEEE_FLOATS), td.NUMBERS
_EXTREME_DTYPES = (*td.SHORT_INTEGERS, *td.IEEE_FLOATS), td.NUMBERS
_INDEX_DTYPES = td.IEEE_FLOATS, (*td.SHORT_INTEGERS, *td.FLOATS)
_REDUCTIONS = {
    "sum": _Reduction(np.sum, "add", _SUM_DTYPES),
    "max": _Reduction(np.max, "max", _EXTREME_DTYPES),
    "min": _Reduction(np.min, "min", _EXTREME_DTYPES),
    "argmax": _Reduction(np.argmax, "compare max select", _INDEX_DTYPES),
    "argmin": _Reduction(np.argmin, "compare min select", _INDEX_DTYPES),
}


def _line(call: Operands, name: str, matrix: Tensor, dim: int) -> Tensor:
    """The view of a tile that holds one value for each row or column of `matrix`."""
    call.require(dim in (0, 1), f"dim must be 0 (each row) or 1 (each column), not {dim!r}")
    call.form = dim
    return call.corner(name, (1, matrix.shape[1]) if dim else (matrix.shape[0], 1))


def _reduce(name: str, kind: str, /, out: Tile, src: Tile, tmp: Tile, *, dim: int = 0) -> None:
    call, reduction = Operands(name, out=out, src=src, tmp=tmp), _REDUCTIONS[kind]
    view = src.view()
    dst = _line(call, "out", view, dim)
    call.dtype(reduction.dtypes[dim], "src")
    if kind.startswith("arg"):
        call.dtype(td.INT32S, "out")
    else:
        call.dtype(None, "src", "out")
    if not view.elements:
        return
    rows, columns = view.shape
    steps = [Step(each, src.dtype, columns, rows) for each in reduction.instructions.split()]
    if dim == 0:
        # A row is folded into one register, which is then reduced across its lanes.
        lanes = current_core().product.vector.width_bytes // src.dtype.size_bytes
        steps.append(Step("reduce", src.dtype, min(columns, lanes), rows))
    function = in_float32(partial(reduction.function, axis=1 - dim, keepdims=True))
    call.run(column_sums if (kind, dim) == ("sum", 1) else function, dst, [view], steps)


def _extreme(
    name: str, kind: str, /, out: Tile, lhs: Tile, rhs: Any, *, dim: int | None = None
) -> None:
    if dim is None:
        binary(name, BINARY[kind], out, lhs, rhs)
    else:
        _reduce(name, kind, out, lhs, rhs, dim=dim)


def _expand(name: str, kind: str, /, out: Tile, src: Tile, scalar: Tile, *, dim: int = 0) -> None:
    call, op = Operands(name, out=out, src=src, scalar=scalar), BINARY[kind]
    call.dtype((*td.SHORT_INTEGERS, *td.FLOATS), "out", "src", "scalar")
    dst, view = call.alike("out", "src")
    srcs = [view, _line(call, "scalar", dst, dim)]
    call.run(in_float32(op.function), dst, srcs, steps_over(dst, op.instructions))


for _kind in ("sum", "argmax", "argmin"):
    export(_kind)(partial(_reduce, _kind, _kind))
for _name, _kind in (("maximum", "max"), ("minimum", "min")):
    export(_name)(partial(_extreme, _name, _kind))
for _kind in ("sum", "max"):
    export(f"row_{_kind}")(partial(_reduce, f"row_{_kind}", _kind))
for _kind in ("sub", "mul", "div", "max", "min"):
    for _prefix, _dim in (("", 0), ("row_", 0), ("col_", 1)):
        _name = f"{_prefix}expand_{_kind}"
        export(_name)(partial(_expand, _name, _kind, dim=_dim))
