"""Tile ops that put elements in other places: transposes, padding, gathers and scatters."""

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from npusim.base.dtypes import Array, widened
from npusim.base.tensor import Space, Tensor, ceil_div
from npusim.frontends.pypto_pro import tile_dtypes as td
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.layouts import matrix_of
from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.tile_operands import Operands, steps_over, whole
from npusim.frontends.pypto_pro.tiles import Tile, TilePad
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.meanings import indexing
from npusim.program.meanings.rounding import limits_of

FillPadMode = Enum("FillPadMode", ["NORMAL", "EXPAND", "INPLACE"])
export()(FillPadMode)

# By pattern_mode: the first column taken, and the step.
_PATTERNS = {1: (0, 2), 2: (1, 2), 3: (0, 4), 4: (1, 4), 5: (2, 4), 6: (3, 4), 7: (0, 1)}
_CMP_MODES = {0: np.equal, 4: np.greater}


@export()
def transpose(out: Tile, src: Tile) -> None:
    call = Operands("transpose", out=out, src=src)
    call.dtype((*td.SHORT_INTEGERS, *td.FLOATS), "out", "src")
    view = src.view()
    dst = call.corner("out", view.shape[::-1])
    call.run(np.transpose, dst, [view], steps_over(view, "transpose"))


def _pad_value(tile: Tile) -> Array:
    dtype = tile.dtype
    if tile.type.pad is TilePad.zero:
        return np.zeros((), dtype.numpy)
    limits = limits_of(dtype)
    return np.array(limits.max if tile.type.pad is TilePad.max else limits.min, dtype.numpy)


@export()
def fillpad(out: Tile, src: Tile, *, mode: FillPadMode = FillPadMode.NORMAL) -> None:
    is_matrix = isinstance(out, Tile) and out.space is Space.L1
    call = Operands("fillpad", Space.L1 if is_matrix else Space.UB, out=out, src=src)
    call.form = call.space
    call.mode(mode, FillPadMode)
    call.require(out.type.pad, "out names no fill value; give its TileType pad=pl.TilePad.zero")
    call.require(
        out.dtype.size_bytes == src.dtype.size_bytes <= 4,
        f"out and src must have one element size, up to 4 bytes, not {out.dtype} and {src.dtype}",
    )
    call.corner("out", src.shape)
    cause = "shape mismatch: out is larger than src; pass mode=pl.FillPadMode.EXPAND"
    call.require(mode is FillPadMode.EXPAND or out.shape == src.shape, cause)
    is_in_place = out.address == src.address
    call.require(
        is_in_place == (mode is FillPadMode.INPLACE) or (is_matrix and is_in_place),
        "out and src must have one address with FillPadMode.INPLACE, and two with any other mode",
    )
    dst, kept, value = whole(out), src.view(), _pad_value(out)
    (rows, columns), dst_shape, kept_shape = kept.shape, dst.shape, kept.shape
    if is_matrix:
        dst, dst_shape, _ = matrix_of(out)._replace(shape=out.shape).cover()
        kept, kept_shape, _ = matrix_of(src).cover()

    def padded(values: Array) -> Array:
        result = np.full(dst_shape, value)
        result[:rows, :columns] = values.view(value.dtype).reshape(kept_shape)[:rows, :columns]
        return result.reshape(dst.shape)

    call.run(padded, dst, [kept], steps_over(dst, "select"))


def _bounds_check(call: Operands, source: Tensor, limit: int) -> Callable[[Array], Array]:
    """Indices are known only at run time. The device ignores bad ones, so they are hazards."""
    core = current_core()
    line, launch = core.source(), core.launch

    def checked(positions: Array) -> Array:
        outside = positions[(positions < 0) | (positions >= limit)]
        if outside.size:
            message = (
                f"pl.{call.op} is given the index {outside[0]}, outside its tile. "
                f"Keep every index from 0 to {limit - 1}."
            )
            launch.report("out-of-bounds", message, Space.UB, source.span, line)
        return positions

    return checked


@export()
def gather(
    out: Tile, src: Tile, idx: Tile, tmp: Tile, *scratch: Tile, cmp_mode: int = 0, offset: int = 0
) -> None:
    if scratch:
        _gather_matches(out, src, idx, tmp, *scratch, cmp_mode=cmp_mode, offset=offset)
        return
    call = Operands("gather", out=out, src=src, idx=idx, tmp=tmp)
    call.require(cmp_mode == 0, "cmp_mode needs five tiles: out, src, k_value, counts and tmp")
    dtype = call.dtype(None, "out", "src")
    call.dtype(td.INT32S if dtype.size_bytes == 8 else (*td.INT16S, *td.INT32S), "idx")
    call.form = "indexed"
    (dst, indices), source = call.alike("out", "idx"), whole(src)
    checked = _bounds_check(call, source, source.elements)

    def gathered(values: Array, positions: Array) -> Array:
        return indexing.gather(values, checked(positions.astype(np.int64) + int(offset)))

    call.run(gathered, dst, [source, indices], steps_over(dst, "gather"))


def _gather_matches(
    out: Tile, src: Tile, k_value: Tile, counts: Tile, tmp: Tile, *, cmp_mode: int, offset: int
) -> None:
    """The positions of the elements that equal or exceed their row's `k_value`."""
    call = Operands("gather", out=out, src=src, k_value=k_value, counts=counts, tmp=tmp)
    call.require(cmp_mode in _CMP_MODES, f"cmp_mode must be 0 (==) or 4 (>), not {cmp_mode!r}")
    call.dtype(td.INT32S, "out")
    call.dtype(td.INT32S, "counts")
    view, bounds, sizes = src.view(), whole(k_value), whole(counts)
    rows = view.shape[0]
    cause = f"k_value must have the element size of {src.dtype}, not of {k_value.dtype}"
    call.require(k_value.dtype.size_bytes == src.dtype.size_bytes, cause)
    cause = f"k_value and counts must hold an element for each of the {rows} rows"
    call.require(min(bounds.elements, sizes.elements) >= rows, cause)

    def matches(values: Array, k: Array, found: Array, sizes_bytes: Array) -> Any:
        truths = _CMP_MODES[cmp_mode](widened(values), widened(k.view(values.dtype)))
        return indexing.collect(truths, int(offset), found, sizes_bytes)

    dsts = [call.corner("out", (rows, out.valid_shape[1])), sizes]
    srcs = [view, bounds.view((rows, 1)), *dsts]
    call.issue(call.work(matches, dsts, srcs, steps_over(view, "compares gather")))


@export()
def gatherb(out: Tile, src: Tile, offsets: Tile) -> None:
    call = Operands("gatherb", out=out, src=src, offsets=offsets)
    dtype = call.dtype(None, "out", "src")
    call.require(dtype.size_bytes <= 4, f"elements may take up to 4 bytes; {dtype} takes more")
    call.dtype(td.INT32S, "offsets")
    dst, source = out.view(), whole(src)
    rows, columns = dst.shape
    starts = call.corner("offsets", (rows, ceil_div(columns * dtype.size_bytes, BLOCK_BYTES)))
    checked = _bounds_check(call, source, source.size_bytes - BLOCK_BYTES + 1)

    def gathered(values: Array, positions: Array) -> Array:
        return indexing.gather_blocks(values, checked(positions), BLOCK_BYTES)[:, :columns]

    call.run(gathered, dst, [source, starts], steps_over(dst, "gather"))


@export()
def gathermask(out: Tile, src: Tile, *, pattern_mode: int) -> None:
    call = Operands("gathermask", out=out, src=src)
    call.require(pattern_mode in _PATTERNS, f"pattern_mode must be 1 to 7, not {pattern_mode!r}")
    cause = f"out and src must have one element size, not {out.dtype} and {src.dtype}"
    call.require(out.dtype.size_bytes == src.dtype.size_bytes, cause)
    (first, step), view = _PATTERNS[pattern_mode], src.view()
    dst = call.corner("out", (view.shape[0], len(range(first, view.shape[1], step))))
    steps = steps_over(view, "gather" if step > 1 else "move")
    call.run(lambda x: x[:, first::step].view(dst.dtype.numpy), dst, [view], steps)


@export()
def scatter(out: Tile, src: Tile, idx: Tile) -> None:
    call = Operands("scatter", out=out, src=src, idx=idx)
    dtype = call.dtype(None, "out", "src")
    call.dtype(td.INT32S if dtype.size_bytes >= 4 else td.INT16S, "idx")
    (view, indices), dst = call.alike("src", "idx"), whole(out)
    checked = _bounds_check(call, dst, dst.elements)
    srcs, steps = [view, indices, dst], steps_over(view, "gather")
    call.run(lambda x, i, previous: indexing.scatter(previous, x, checked(i)), dst, srcs, steps)
