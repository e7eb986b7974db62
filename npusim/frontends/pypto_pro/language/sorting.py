"""Sorts of value-index records, and the histograms of a radix sort."""

from functools import partial

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.frontends.pypto_pro import tile_dtypes as td
from npusim.frontends.pypto_pro.namespace import export
from npusim.frontends.pypto_pro.tile_operands import Operands, steps_over
from npusim.frontends.pypto_pro.tiles import Tile
from npusim.program import Step
from npusim.program.meanings import ordering
from npusim.program.meanings.ordering import BINS, GROUP, RECORD_BYTES

_MERGE_WAYS = 4


@export()
def sort32(dst: Tile, src: Tile, idx: Tile, tmp: Tile | None = None) -> None:
    call = Operands("sort32", dst=dst, src=src, idx=idx)
    dtype = call.dtype(td.IEEE_FLOATS, "src", "dst")
    call.dtype((dt.UINT32,), "idx")
    view = src.view()
    rows, columns = view.shape
    if tmp is not None:
        call.add("tmp", tmp)
    elif columns % GROUP:
        raise call.error(f"{columns} columns are not whole groups of {GROUP}; pass a tmp tile")
    indices = call.corner("idx", (1 if idx.valid_shape[0] == 1 else rows, columns))
    records = call.corner("dst", (rows, columns * RECORD_BYTES // dtype.size_bytes))
    call.run(ordering.sort_groups, records, [view, indices], steps_over(records, "sort"))


def _list(call: Operands, name: str) -> Tensor:
    tile = call.tiles[name]
    cause = f"{name} must be one row of {RECORD_BYTES}-byte records, not a {tile}"
    call.require(tile.shape[0] == 1 and tile.view().size_bytes % RECORD_BYTES == 0, cause)
    return tile.view()


@export()
def mrgsort(dst: Tile, src: Tile, *, block_len: int) -> None:
    call = Operands("mrgsort", dst=dst, src=src)
    dtype = call.dtype(td.IEEE_FLOATS, "src", "dst")
    _list(call, "src")
    view, merged = call.alike("src", "dst")
    width = RECORD_BYTES // dtype.size_bytes
    call.require(
        block_len > 0 and block_len % width == 0,
        f"block_len counts elements, and must be a positive multiple of {width}, not {block_len}",
    )
    function = partial(ordering.merge_runs, run_elements=_MERGE_WAYS * block_len)
    call.run(function, merged, [view], steps_over(view, "sort"))


@export()
def mrgsort2(
    src0: Tile, src1: Tile, dst: Tile, tmp: Tile, *extra_srcs: Tile, exhausted: bool = False
) -> None:
    lists = {f"src{n}": tile for n, tile in enumerate((src0, src1, *extra_srcs))}
    call = Operands("mrgsort2", dst=dst, tmp=tmp, **lists)
    call.require(len(lists) <= _MERGE_WAYS, f"it merges 2 to 4 lists, not {len(lists)}")
    dtype = call.dtype(td.IEEE_FLOATS, "dst", "tmp", *lists)
    merged, views = _list(call, "dst"), [_list(call, name) for name in lists]
    call.corner("tmp", (1, dst.shape[1]))
    srcs, steps = [*views, merged], [Step("sort", dtype, sum(view.elements for view in views))]
    call.run(lambda *rows: ordering.merge(rows[-1], rows[:-1], exhausted), merged, srcs, steps)


def _by_high_bytes(values: Array, high_bytes: Array) -> Array:
    """Three rows give the bytes above the lowest of a 32-bit value, the highest first."""
    return ordering.histogram(values, high_bytes[:, 0] @ np.array([1 << 16, 1 << 8, 1]))


@export()
def histogram(dst: Tile, src: Tile, idx: Tile, *, is_msb: bool) -> None:
    call = Operands("histogram", dst=dst, src=src, idx=idx)
    call.dtype((dt.UINT32,), "dst")
    call.dtype((dt.UINT8,), "idx")
    dtype, view = call.dtype((dt.UINT16, dt.UINT32), "src"), src.view()
    counts = call.corner("dst", (view.shape[0], BINS))
    steps = steps_over(view, "gather") + steps_over(counts, "add")
    call.form = None if is_msb else dtype
    if is_msb:
        call.run(ordering.histogram, counts, [view], steps)
    elif dtype is dt.UINT16:
        call.run(ordering.histogram, counts, [view, call.corner("idx", (view.shape[0], 1))], steps)
    else:
        call.run(_by_high_bytes, counts, [view, call.corner("idx", (3, 1))], steps)
