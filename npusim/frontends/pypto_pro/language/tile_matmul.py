"""Matmuls on the cube core."""

from collections.abc import Callable
from functools import partial

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, Tensor, ceil_div
from npusim.frontends.pypto_pro import constraints, results
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.namespace import NAMES, export
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.results import AccPhase, is_phased, short_name
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Matmul
from npusim.program.meanings import microscaling
from npusim.program.meanings.hifloat8 import HIFLOAT8, decode
from npusim.program.meanings.register_casts import FLOAT4_E1M2, FLOAT4_E2M1

NAMES.update(AccPhase=AccPhase, DT_HF8=HIFLOAT8)

_FP8 = dt.FLOAT8_E4M3, dt.FLOAT8_E5M2
# The accumulator's dtype for each pair of operands.
_RESULTS = {
    **{(dtype, dtype): dt.FLOAT32 for dtype in (dt.FLOAT16, dt.BFLOAT16, dt.FLOAT32, HIFLOAT8)},
    **{(left, right): dt.FLOAT32 for left in _FP8 for right in _FP8},
    (dt.INT8, dt.INT8): dt.INT32,
}
_LISTED = "FP16, BF16, FP32, INT8, HF8 or FP8"
_MX_RESULTS = {
    (left, right): dt.FLOAT32
    for kinds in (_FP8, (FLOAT4_E2M1, FLOAT4_E1M2))
    for left in kinds
    for right in kinds
}
_SCALES = "scale_a", "scale_b"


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
    _multiply("matmul", dst_tile, lhs_tile, rhs_tile, bias_tile, phase)


@export()
def matmul_acc(
    dst_tile: Tile, acc_tile: Tile, lhs_tile: Tile, rhs_tile: Tile, *, phase: AccPhase | None = None
) -> None:
    _check_space("the accumulator", acc_tile, "Acc")
    _multiply("matmul_acc", dst_tile, lhs_tile, rhs_tile, acc_tile, phase)


@export()
def matmul_mx(
    dst_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    scale_a: Tile,
    scale_b: Tile,
    *,
    phase: AccPhase | None = None,
) -> None:
    _multiply("matmul_mx", dst_tile, lhs_tile, rhs_tile, None, phase, scale_a, scale_b)


@export()
def matmul_mx_acc(
    dst_tile: Tile,
    acc_tile: Tile,
    lhs_tile: Tile,
    rhs_tile: Tile,
    scale_a: Tile,
    scale_b: Tile,
    *,
    phase: AccPhase | None = None,
) -> None:
    _check_space("the accumulator", acc_tile, "Acc")
    _multiply("matmul_mx_acc", dst_tile, lhs_tile, rhs_tile, acc_tile, phase, scale_a, scale_b)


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


def _hifloat8_product(left: Array, right: Array) -> Array:
    product: Array = decode(left) @ decode(right)
    return product


def _multiply(
    op: str,
    dst: Tile,
    lhs: Tile,
    rhs: Tile,
    addend: Tile | None,
    phase: AccPhase | None,
    *scales: Tile,
) -> None:
    """The left operand's valid shape gives M and K, and the right one's N."""
    _check_space("the result", dst, "Acc")
    _check_space("the left operand", lhs, "Left")
    _check_space("the right operand", rhs, "Right")
    results.check_option("phase", phase, AccPhase)
    for name, scale, space in zip(_SCALES, scales, ("ScaleLeft", "ScaleRight"), strict=False):
        _check_space(name, scale, space)
    result = (_MX_RESULTS if scales else _RESULTS).get((lhs.dtype, rhs.dtype))
    if result is None:
        raise ParserSyntaxError(
            f"the cube does not multiply {short_name(lhs.dtype)} by {short_name(rhs.dtype)}; "
            f"give both operands one of {'FP8 or FP4' if scales else _LISTED}"
        )
    for tile in (dst, addend or dst):
        if tile.dtype is not result:
            raise ParserSyntaxError(
                f"a product of {short_name(lhs.dtype)} is summed in {short_name(result)}; "
                f"give the {tile} that dtype"
            )
    tiles = {"dst": dst, "lhs": lhs, "rhs": rhs, "acc": addend}
    constraints.check(op, tiles | dict(zip(_SCALES, scales, strict=False)))
    (rows, inner), columns = lhs.view().shape, rhs.view().shape[1]
    accumulates = addend is not None and addend.space is dst.space
    work = Matmul(
        _corner(dst, (rows, columns)),
        lhs.stored().view(),
        _corner(rhs.stored(), rhs.in_bytes((inner, columns))),
        _corner(addend, (rows if accumulates else 1, columns)) if addend else None,
    )
    if scales:
        groups = ceil_div(inner, microscaling.GROUP)
        work.scales = scales[0].view((rows, groups)), scales[1].view((groups, columns))
        work.multiply = partial(microscaling.product, (lhs.dtype, rhs.dtype))
    elif lhs.dtype is HIFLOAT8:
        work.multiply = _hifloat8_product
    if work.multiply and lhs.dtype not in _FP8:
        # The chip's cube rates are listed by dtype. A byte of FP4 takes as long as one of FP8, and
        # one of HF8 is assumed to.
        work.left, work.right = (t._replace(dtype=dt.FLOAT8_E4M3) for t in (work.left, work.right))
        work.multiply = partial(_on_bytes, work.multiply)
    locked = [addend] if addend and not (accumulates and is_phased(phase)) else []
    results.issue_in_phase(
        [work] if rows and inner and columns else [], dst, phase, lhs, rhs, *scales, *locked
    )


def _on_bytes(multiply: Callable[..., Array], *operands: Array) -> Array:
    return multiply(*(operand.view(np.uint8) for operand in operands))
