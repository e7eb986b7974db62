"""Moves from tile to tile."""

from collections.abc import Sequence
from enum import Enum
from functools import partial
from typing import Any

from npusim.base.dtypes import FLOAT32
from npusim.base.tensor import Shape, Space, round_up
from npusim.frontends.pypto_pro import constraints
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.layouts import Matrix, columns, copies, matrix_of
from npusim.frontends.pypto_pro.namespace import NAMES, export
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.results import ReluPreMode, check_option, conversion
from npusim.frontends.pypto_pro.tiles import TensorLayout, Tile
from npusim.program import Copy
from npusim.program.meanings.microscaling import repacked

AccToVecMode = Enum(
    "AccToVecMode", ["SingleModeVec0", "SingleModeVec1", "DualModeSplitM", "DualModeSplitN"]
)
NAMES["AccToVecMode"] = AccToVecMode

_PATHS = {
    "Vec": ("Vec", "Mat"),
    "Mat": ("Left", "Right", "Bias", "Scaling", "ScaleLeft", "ScaleRight", "Vec"),
    "Acc": ("Vec", "Mat"),
}
# The axis that each mode halves, and the multiple that it is first rounded up to.
_SPLITS = {AccToVecMode.DualModeSplitM: (0, 2), AccToVecMode.DualModeSplitN: (1, 32)}


@export()
def move(
    dst_tile: Tile,
    src_tile: Tile,
    offset: Sequence[int] | None = None,
    *,
    acc_to_vec_mode: AccToVecMode | None = None,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Any = None,
) -> None:
    _check_path("move", dst_tile, src_tile)
    check_option("acc_to_vec_mode", acc_to_vec_mode, AccToVecMode)
    if offset is None and acc_to_vec_mode is None:
        constraints.check("move", {"dst": dst_tile, "src": src_tile}, "whole")
    if src_tile.space is Space.L0C:
        works = _drain(dst_tile, src_tile, offset, acc_to_vec_mode, relu_pre_mode, scale)
    elif src_tile.space is Space.L1 and {src_tile.packed_axis, dst_tile.packed_axis} == {0, 1}:
        works = _repack(dst_tile, src_tile, _start(offset))
    else:
        conversion(src_tile, dst_tile.dtype, relu_pre_mode, scale)
        offset = offset and src_tile.in_bytes(_start(offset))
        dst_tile, src_tile = dst_tile.stored(), src_tile.stored()
        room = dst_tile.shape[::-1] if _is_transposed(dst_tile, src_tile) else dst_tile.shape
        fits = _least(room, src_tile.shape) == src_tile.shape
        is_part = offset is not None and room != src_tile.shape
        if fits and (is_part or (dst_tile.space is Space.L1 and not any(offset or ()))):
            works = _insert(dst_tile, src_tile, _start(offset))
        else:
            works = _extract(dst_tile, src_tile, offset)
    current_core().issue(works, [dst_tile, src_tile])


@export()
def insert(dst_tile: Tile, src_tile: Tile, offset: Sequence[int]) -> None:
    _check_path("insert", dst_tile, src_tile)
    require(src_tile.space is Space.UB, f"insert takes a Vec tile as its source, not a {src_tile}")
    works = _insert(dst_tile.stored(), src_tile.stored(), src_tile.in_bytes(_start(offset)))
    current_core().issue(works, [dst_tile, src_tile])


def _check_path(op: str, dst: Tile, src: Tile) -> None:
    if not (isinstance(dst, Tile) and isinstance(src, Tile)):
        raise ParserSyntaxError(f"{op} takes two tiles; for a tensor, use pl.load or pl.store")
    source, target = src.type.target_memory.name, dst.type.target_memory.name
    if target not in _PATHS.get(source, ()):
        ways = " or ".join(name for name, targets in _PATHS.items() if target in targets)
        fix = f"{target} is reached from {ways}" if ways else "only a matmul writes to Acc"
        raise ParserSyntaxError(f"no path leads from {source} to {target}; {fix}")


def _start(offset: Sequence[int] | None) -> Shape:
    if offset is None:
        return 0, 0
    require(len(offset) == 2, "an offset is [row, column]")
    return int(offset[0]), int(offset[1])


def _least(a: Shape, b: Shape) -> Shape:
    return min(a[0], b[0]), min(a[1], b[1])


def _is_transposed(dst: Tile, src: Tile) -> bool:
    """Fractals leave UB unchanged, so a move between NZ and ZN gives the transposed matrix."""
    return src.space is Space.UB and {dst.layout, src.layout} == {TensorLayout.NZ, TensorLayout.ZN}


def _clipped(tile: Tile, room: Shape, start: Shape, shape: Shape) -> Shape:
    """A region clipped to a tile. Any excess is reported as out of bounds."""
    kept = _least(shape, (room[0] - start[0], room[1] - start[1])) if min(start) >= 0 else (0, 0)
    if kept != shape and 0 not in shape:
        message = (
            f"a move of {list(shape)} at {list(start)} reaches outside the {tile}. "
            "Check the offset and the valid shapes."
        )
        current_core().report("out-of-bounds", message, tile.view(tile.shape))
    return kept


def _source(dst: Tile, src: Tile) -> Matrix:
    """Only a move to the bias table converts the dtype; the others copy bits."""
    if dst.space is Space.BIAS and dst.dtype is FLOAT32 and src.dtype.kind == "float":
        return matrix_of(src)
    if dst.dtype.bits() != src.dtype.bits():
        raise ParserSyntaxError(f"a move cannot convert a {src} to a {dst}; use pl.cast")
    return matrix_of(src).read_as(dst.dtype)


def _insert(dst: Tile, src: Tile, start: Shape) -> list[Copy]:
    target, room = matrix_of(dst), dst.shape
    if _is_transposed(dst, src):
        target, room = target.transposed(), room[::-1]
    shape = _clipped(dst, room, start, src.valid_shape)
    return copies(target.part(start, shape), _source(dst, src).part((0, 0), shape))


def _extract(dst: Tile, src: Tile, offset: Sequence[int] | None) -> list[Copy]:
    target, start = matrix_of(dst), _start(offset)
    if _is_transposed(dst, src):
        target = target.transposed()
    shape = target.shape
    if offset is None and src.space is Space.UB:
        shape = _least(shape, src.valid_shape)
    shape = _clipped(src, src.shape, start, shape)
    return copies(target.part((0, 0), shape), _source(dst, src).part(start, shape))


def _repack(dst: Tile, src: Tile, start: Shape) -> list[Copy]:
    """A move of 4-bit elements that pairs them along the other axis."""
    shape, axis = _clipped(src, src.shape, start, dst.valid_shape), src.packed_axis or 0
    target = matrix_of(dst.stored()).part((0, 0), dst.in_bytes(shape))
    source = matrix_of(src.stored()).part(src.in_bytes(start), src.in_bytes(shape))
    return copies(target, source, partial(repacked, axis=axis, length=shape[axis]))


def _drain(
    dst: Tile,
    src: Tile,
    offset: Sequence[int] | None,
    mode: AccToVecMode | None,
    relu: ReluPreMode | None,
    scale: Any,
) -> list[Copy]:
    split = _SPLITS.get(mode) if mode and dst.space is Space.UB else None
    cause = "a scale tile only supports single-mode moves; use SingleModeVec0 or SingleModeVec1"
    require(not (split and isinstance(scale, Tile)), cause)
    convert, scales = conversion(src, dst.dtype, relu, scale)
    target, source, start = matrix_of(dst), matrix_of(src), _start(offset)
    shape = src.valid_shape
    if offset is not None:
        wanted = [n * 2 if split and split[0] == a else n for a, n in enumerate(dst.valid_shape)]
        shape = _clipped(src, src.shape, start, _least(shape, tuple(wanted)))
    # For each vector core that gets a share: where the share starts, and its shape.
    shares = {int(mode is AccToVecMode.SingleModeVec1 and dst.space is Space.UB): (start, shape)}
    if split:
        axis, multiple = split
        half, rest, middle = round_up(shape[axis], multiple) // 2, list(shape), list(start)
        rest[axis] -= half
        middle[axis] += half
        first = _least(shape, (shape[0], half) if axis else (half, shape[1]))
        shares = {0: (start, first), 1: (tuple(middle), tuple(rest))}
    works = []
    for sub_core, (at, share) in shares.items():
        kept = _clipped(dst, dst.shape, (0, 0), share)
        there = target._replace(first=target.first._replace(sub_core=sub_core), shape=kept)
        works += copies(there, source.part(at, kept), convert, columns(scales, (0, 0), kept))
    return works
