"""Loads and stores: between a tensor in device memory and a tile."""

from collections.abc import Iterator, Sequence
from enum import Enum
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from npusim.base.tensor import Shape, Space, round_up
from npusim.frontends.pypto_pro import results
from npusim.frontends.pypto_pro.compiling import takes_indices
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.layouts import BLOCK_ROWS, Matrix, columns, copies, matrix_of
from npusim.frontends.pypto_pro.namespace import NAMES
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.results import ReluPreMode, STPhase, check_option, is_phased
from npusim.frontends.pypto_pro.tensors import GlobalTensor
from npusim.frontends.pypto_pro.tiles import TensorLayout, Tile
from npusim.frontends.pypto_pro.tracing.indices import integer, settled

AtomicType = Enum("AtomicType", ["AtomicNone", "AtomicAdd"])

# A start and a shape, within a tile.
_Cut = tuple[Shape, Shape]
_Order = Sequence[int] | None


def _load(
    by_tile: bool,
    dst_tile: Tile,
    src_tensor: GlobalTensor,
    offsets: Sequence[int],
    *,
    order: _Order = None,
) -> None:
    _check_operands("load", dst_tile, src_tensor, (Space.UB, Space.L1), "Vec or Mat")
    dst = matrix_of(dst_tile)
    src, cuts = _window("load", src_tensor, dst_tile, offsets, order, by_tile)
    src = src.read_as(dst_tile.dtype)
    works = [copy for cut in cuts for copy in copies(dst.part(*cut), src.part(*cut))]
    current_core().issue(works, [dst_tile])


def _store(
    by_tile: bool,
    dst_tensor: GlobalTensor,
    src_tile: Tile,
    offsets: Sequence[int],
    *,
    relu_pre_mode: ReluPreMode | None = None,
    scale: Any = None,
    order: _Order = None,
    atomic: AtomicType = AtomicType.AtomicNone,
    phase: STPhase | None = None,
) -> None:
    _check_operands("store", src_tile, dst_tensor, (Space.UB, Space.L0C), "Vec or Acc")
    check_option("atomic", atomic, AtomicType)
    check_option("phase", phase, STPhase)
    if order is not None and list(order) != sorted(order):
        raise ParserSyntaxError(f"a store cannot transpose: order must be ascending, not {order}")
    if isinstance(scale, Tile):
        require(relu_pre_mode is None, "a scale tile cannot be used together with relu_pre_mode")
        require(not is_phased(phase), "a scale tile cannot be combined with phase")
    convert, scales = results.conversion(src_tile, dst_tensor.dtype, relu_pre_mode, settled(scale))
    src, adds = matrix_of(src_tile), atomic is AtomicType.AtomicAdd
    if src_tile.space is Space.UB:
        require(not is_phased(phase), f"phase needs an Acc tile, not a {src_tile}")
        src = src.read_as(dst_tensor.dtype)
    dst, cuts = _window("store", dst_tensor, src_tile, offsets, order, by_tile)
    works = []
    for cut in cuts:
        works += copies(dst.part(*cut), src.part(*cut), convert, columns(scales, *cut), adds)
    results.issue_in_phase(works, src_tile, phase)


def _check_operands(
    op: str, tile: Tile, tensor: GlobalTensor, spaces: Sequence[Space], names: str
) -> None:
    if not (isinstance(tile, Tile) and isinstance(tensor, GlobalTensor)):
        operands = "a tile, then a tensor" if op == "load" else "a tensor, then a tile"
        raise ParserSyntaxError(f"{op} takes its destination first: {operands}")
    if tile.space not in spaces:
        raise ParserSyntaxError(f"{op} takes a {names} tile, not a {tile}; go by way of pl.move")
    if tile.space is not Space.L0C and tile.dtype.size_bytes != tensor.dtype.size_bytes:
        raise ParserSyntaxError(f"{op} cannot convert between a {tile} and a {tensor}; use pl.cast")


def _axes(tensor: GlobalTensor, tile: Tile, order: _Order) -> Sequence[int]:
    """The tensor's axes along the tile's rows and columns. -1 is an added axis of length 1."""
    rank = len(tensor.shape)
    if order is None:
        return (0, -1) if rank == 1 and tile.shape[1] == 1 else (rank - 2, rank - 1)
    if len(order) != 2 or order[0] == order[1] or not all(0 <= axis < rank for axis in order):
        raise ParserSyntaxError(f"order must name two axes of the {tensor}, not {list(order)}")
    return order


def _window(
    op: str, tensor: GlobalTensor, tile: Tile, offsets: Sequence[int], order: _Order, by_tile: bool
) -> tuple[Matrix, list[_Cut]]:
    """The tensor region that the tile maps to, and the parts of it that are in bounds."""
    if len(offsets) != len(tensor.shape):
        raise ParserSyntaxError(
            f"the {tensor} takes {len(tensor.shape)} offsets, not {len(offsets)}"
        )
    axes, shape = _axes(tensor, tile, settled(order)), tile.valid_shape
    index, extents = [*map(integer, offsets), 0], [1] * (len(offsets) + 1)
    for axis, valid, full in zip(axes, shape, tile.shape, strict=True):
        extents[axis] = valid
        index[axis] *= full if by_tile else 1
    if 0 in shape:
        return Matrix(tensor.view(shape, (0, 0), 0), shape), []
    if tensor.layout is TensorLayout.NZ:
        window = _strips(tensor, settled(index[:-1]), axes, shape)
    else:
        strides = (*tensor.strides, tensor.shape[-1] * tensor.strides[-1])
        offset = sum(i * stride for i, stride in zip(index, tensor.offset_strides, strict=False))
        window = Matrix(tensor.view(shape, (strides[axes[0]], strides[axes[1]]), offset), shape)
    view = window.cover()[0]
    is_held = tensor.holds(view)
    limits = zip(index, extents, (*tensor.shape, 1), strict=True)
    if not (is_held and all(0 <= i <= n - extent for i, extent, n in limits)):
        access = f"a {op} of {list(shape)} at {index[:-1]}"
        fix = "Check the offsets, or use pl.set_validshape on a tail."
        tensor.report_outside(view, access, fix)
    return window, [((0, 0), shape)] if is_held else list(_held_cuts(tensor, window))


def _strips(tensor: GlobalTensor, index: list[int], axes: Sequence[int], shape: Shape) -> Matrix:
    rank = len(tensor.shape)
    cause = f"an NZ tensor is tiled along its last two axes; check order against the {tensor}"
    require(rank > 1 and sorted(axes) == [rank - 2, rank - 1], cause)
    strip_rows = round_up(tensor.shape[-2], BLOCK_ROWS)
    whole = Matrix.in_strips(tensor.view((1, 1), (0, 0), 0), shape, strip_rows)
    batch = 0
    for i, length in zip(index[:-2], tensor.shape, strict=False):
        batch = batch * length + i
    batch_columns = batch * round_up(tensor.shape[-1], whole.width)
    whole = whole.part((index[-2], batch_columns + index[-1]), shape)
    return whole if axes[0] < axes[1] else whole.transposed()._replace(shape=shape)


def _held_cuts(tensor: GlobalTensor, window: Matrix) -> Iterator[_Cut]:
    """The parts of a window that are within the argument's bounds; none for an NZ tensor."""
    if window.blocked is not None:
        return
    view, (low, high) = window.first, tensor.pointer.argument.span
    size_bytes = view.dtype.size_bytes
    rows, across = (np.arange(n) * s for n, s in zip(view.shape, view.strides, strict=True))
    addresses = view.address + (rows[:, None] + across) * size_bytes
    held = (low <= addresses) & (addresses + size_bytes <= high)
    row = 0
    for (first, count), alike in groupby(zip(held.argmax(1), held.sum(1), strict=True)):
        height = len(list(alike))
        yield (row, int(first)), (height, int(count))
        row += height


def _by_tile(op: Any) -> Any:
    @takes_indices
    def tiled(dst: Any, src: Any, tile_offsets: Sequence[int], **options: Any) -> None:
        op(True, dst, src, tile_offsets, **options)

    return tiled


NAMES.update(
    load=takes_indices(partial(_load, False)),
    store=takes_indices(partial(_store, False)),
    load_tile=_by_tile(_load),
    store_tile=_by_tile(_store),
    AtomicType=AtomicType,
    ReluPreMode=ReluPreMode,
    STPhase=STPhase,
)
