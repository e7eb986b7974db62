"""Matmuls on the cube core."""

from npusim.base import dtypes as dt
from npusim.base.tensor import Shape, Tensor
from npusim.frontends.pypto_pro import results
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import NAMES, export
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.results import AccPhase, is_phased, short_name
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Matmul
from npusim.program.meanings.hifloat8 import HIFLOAT8, decode

NAMES.update(AccPhase=AccPhase, DT_HF8=HIFLOAT8)

_FP8 = dt.FLOAT8_E4M3, dt.FLOAT8_E5M2
# The accumulator's dtype for each pair of operands.
_RESULTS = {
    **{(dtype, dtype): dt.FLOAT32 for dtype in (dt.FLOAT16, dt.BFLOAT16, dt.FLOAT32, HIFLOAT8)},
    **{(left, right): dt.FLOAT32 for left in _FP8 for right in _FP8},
    (dt.INT8, dt.INT8): dt.INT32,
}


@export()
def matmul(
    dst_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    bias_tile: Tile | None = None,
    /,
    *,
    phase: AccPhase | None = None,
) -> None:
    if bias_tile is not None:
        _check_space("the bias", bias_tile, "Bias")
        require(bias_tile.shape[0] == 1, f"the bias must be one row, not a {bias_tile}")
    _multiply(dst_tile, lhs_tile, rhs_tile, bias_tile, phase)


@export()
def matmul_acc(
    dst_tile: Tile, acc_tile: Tile, lhs_tile: Tile, rhs_tile: Tile, *, phase: AccPhase | None = None
) -> None:
    _check_space("the accumulator", acc_tile, "Acc")
    _multiply(dst_tile, lhs_tile, rhs_tile, acc_tile, phase)


@export("system.set_mm_layout_transform")
def set_mm_layout_transform(*, enabled: bool) -> None:
    """No effect: it orders the blocks that leave L0C, and here a result leaves in one piece."""
    current_core()
    require(enabled in (True, False), f"enabled must be True or False, not {enabled!r}")


def _check_space(role: str, tile: Tile, space: str) -> None:
    if not isinstance(tile, Tile) or tile.type.target_memory.name != space:
        raise ParserSyntaxError(f"{role} must be a tile in MemorySpace.{space}, not a {tile!r}")


def _corner(tile: Tile, shape: Shape) -> Tensor:
    view = tile.view(shape)
    if shape[0] > tile.shape[0] or shape[1] > tile.shape[1]:
        raise ParserSyntaxError(
            f"the product needs {list(shape)} of the {tile}; "
            "the shapes must be [M, N] = [M, K] @ [K, N]"
        )
    return view


def _multiply(dst: Tile, lhs: Tile, rhs: Tile, addend: Tile | None, phase: AccPhase | None) -> None:
    """The left operand's valid shape gives M and K, and the right one's N."""
    _check_space("the result", dst, "Acc")
    _check_space("the left operand", lhs, "Left")
    _check_space("the right operand", rhs, "Right")
    results.check_option("phase", phase, AccPhase)
    result = _RESULTS.get((lhs.dtype, rhs.dtype))
    if result is None:
        raise ParserSyntaxError(
            f"the cube does not multiply {short_name(lhs.dtype)} by {short_name(rhs.dtype)}; "
            "give both operands one of FP16, BF16, FP32, INT8, HF8 or FP8"
        )
    for tile in (dst, addend or dst):
        if tile.dtype is not result:
            raise ParserSyntaxError(
                f"a product of {short_name(lhs.dtype)} is summed in {short_name(result)}; "
                f"give the {tile} that dtype"
            )
    (rows, inner), columns = lhs.view().shape, rhs.view().shape[1]
    accumulates = addend is not None and addend.space is dst.space
    work = Matmul(
        _corner(dst, (rows, columns)),
        lhs.view(),
        _corner(rhs, (inner, columns)),
        _corner(addend, (rows if accumulates else 1, columns)) if addend else None,
        decode=decode if lhs.dtype is HIFLOAT8 else None,
    )
    if work.decode:
        # The chip's cube rates are listed by dtype, and HF8 is assumed to run at the FP8 rate.
        work.left, work.right = (t._replace(dtype=dt.FLOAT8_E4M3) for t in (work.left, work.right))
    locked = [addend] if addend and not (accumulates and is_phased(phase)) else []
    results.issue_in_phase(
        [work] if rows and inner and columns else [], dst, phase, lhs, rhs, *locked
    )
