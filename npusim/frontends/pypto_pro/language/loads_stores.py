"""Loads and stores: between a tensor in device memory and a tile."""

from collections.abc import Iterator, Sequence
from enum import Enum
from functools import partial
from itertools import groupby
from operator import mul
from typing import Any

import numpy as np

from npusim.base.tensor import Shape, Space, Tensor, ceil_div, round_up
from npusim.frontends.pypto_pro import constraints, results
from npusim.frontends.pypto_pro.compiling import takes_indices
from npusim.frontends.pypto_pro.cores import current_core
from npusim.frontends.pypto_pro.layouts import BLOCK_ROWS, Matrix, columns, copies, matrix_of
from npusim.frontends.pypto_pro.namespace import NAMES
from npusim.frontends.pypto_pro.parser_errors import ParserSyntaxError, require
from npusim.frontends.pypto_pro.results import ReluPreMode, STPhase, check_option, is_phased
from npusim.frontends.pypto_pro.tensors import GlobalTensor
from npusim.frontends.pypto_pro.tiles import TensorLayout, Tile
from npusim.frontends.pypto_pro.tracing.indices import integer, settled
from npusim.program import Copy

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
    if dst_tile.layout in (TensorLayout.ZZ, TensorLayout.NN) and dst_tile.space is Space.L1:
        works = _load_scales(dst_tile, src_tensor, offsets, settled(order), by_tile)
        return current_core().issue(works, [dst_tile])
    dst = matrix_of(dst_tile.stored())
    src, cuts = _window("load", src_tensor, dst_tile, offsets, order, by_tile)
    src = src.read_as(dst_tile.dtype)
    works = [copy for cut in cuts for copy in copies(dst.part(*cut), src.part(*cut))]
    current_core().issue(works, [dst_tile])


def _load_scales(
    tile: Tile, tensor: GlobalTensor, offsets: Sequence[int], order: _Order, by_tile: bool
) -> list[Copy]:
    """In GM, MX scales lie in pairs along K, and the last axis runs over a pair."""
    rank, k_axis = len(tensor.shape), int(tile.layout is TensorLayout.ZZ)
    require(rank > 2 and tensor.shape[-1] == 2, f"MX scales need a last axis of 2, not a {tensor}")
    require(len(offsets) == rank, f"the {tensor} takes {rank} offsets, not {len(offsets)}")
    axes = _axes(tensor, tile, order or (rank - 3, rank - 2))
    require(rank - 1 not in axes, "order cannot name the last axis of MX scales")
    shape, strides = list(tile.valid_shape), [tensor.strides[axis] for axis in axes]
    require(shape[k_axis] % 2 == 0, f"MX scales are loaded in pairs along K, not as {shape}")
    shape[k_axis] //= 2
    index, extents = list(map(integer, offsets)), [1] * rank
    for axis, valid, full in zip(axes, shape, tile.shape, strict=True):
        extents[axis] = valid
        index[axis] *= full if by_tile else 1
    shape.insert(k_axis + 1, 2)
    strides.insert(k_axis + 1, tensor.strides[-1])
    view = tensor.view(tuple(shape), tuple(strides), sum(map(mul, index, tensor.strides)))
    if 0 in shape or not _is_held("load", tensor, view, index, extents, tile.valid_shape):
        return []
    return [Copy(tile.view(), view._replace(dtype=tile.dtype))]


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
    src, adds = matrix_of(src_tile.stored()), atomic is AtomicType.AtomicAdd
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
    if tile.space is not Space.L0C and len(tile.shape) == 2:
        constraints.check(op, {"tile": tile})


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
    axes, shape = _axes(tensor, tile, settled(order)), tile.stored().valid_shape
    index, extents = [*map(integer, offsets), 0], [1] * (len(offsets) + 1)
    for axis, valid, full in zip(axes, shape, tile.shape, strict=True):
        extents[axis] = valid
        index[axis] *= full if by_tile else 1
    if 0 in shape:
        return Matrix(tensor.view(shape, (0, 0), 0), shape), []
    if tensor.layout is TensorLayout.NZ:
        window = _strips(tensor, settled(index[:-1]), axes, shape)
    else:
        offset = sum(i * stride for i, stride in zip(index, tensor.offset_strides, strict=False))
        window = Matrix(tensor.view(shape, _strides(tensor, tile, axes), offset), shape)
    if op == "load":
        _merge_axes(tensor, axes, index, extents)
    is_held = _is_held(op, tensor, window.cover()[0], index[:-1], extents, shape)
    return window, [((0, 0), shape)] if is_held else list(_held_cuts(tensor, window))


def _merge_axes(
    tensor: GlobalTensor, axes: Sequence[int], index: list[int], extents: list[int]
) -> None:
    """A load may take an axis whole several times over, and so run on along the axis before it."""
    for axis in axes:
        if axis > 0 and axis - 1 not in axes and extents[axis] > (length := tensor.shape[axis]) > 0:
            is_adjacent = tensor.strides[axis - 1] == length * tensor.strides[axis]
            if is_adjacent and extents[axis] % length == 0:
                extents[axis - 1], extents[axis] = extents[axis] // length, length


def _strides(tensor: GlobalTensor, tile: Tile, axes: Sequence[int]) -> Shape:
    """A tensor of a 4-bit dtype has the shape of its bytes, but `set_stride` counts elements."""
    if tile.packed_axis is not None:
        cause = (
            "a 4-bit tile's rows in NZ or ND, or its columns in ZN or DN, lie along the last axis"
        )
        require(axes[tile.packed_axis] == len(tensor.shape) - 1, cause)
    if tensor.tile_strides is None:
        strides = (*tensor.strides, tensor.shape[-1] * tensor.strides[-1])
        return strides[axes[0]], strides[axes[1]]
    if tile.packed_axis is None:
        return tensor.tile_strides
    return tuple(ceil_div(stride, 2) for stride in tensor.tile_strides)


def _is_held(
    op: str, tensor: GlobalTensor, view: Tensor, index: list[int], extents: list[int], shape: Shape
) -> bool:
    """Whether a view lies within the argument. Running past an axis is reported in any case."""
    is_held = tensor.holds(view)
    # An extent past the last axis is that of an added axis of length 1.
    limits = zip([*index, 0], extents, (*tensor.shape, 1), strict=False)
    if not (is_held and all(0 <= i <= n - extent for i, extent, n in limits)):
        fix = "Check the offsets, or use pl.set_validshape on a tail."
        tensor.report_outside(view, f"a {op} of {list(shape)} at {index}", fix)
    return is_held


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
