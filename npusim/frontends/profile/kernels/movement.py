"""Rows that move, pick or make data: slices, joins, gathers, fills and layout conversion."""

from dataclasses import replace
from itertools import accumulate
from math import prod

from npusim.base.tensor import Shape, Tensor
from npusim.frontends.profile.translation import Placed, translates
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.layout.joins import assemble, side_by_side
from npusim.ops.layouts import BLOCKED_FORMATS
from npusim.ops.movement import move

_FILLS = {"ZerosLike": "aclnnInplaceZero", "OnesLike": "aclnnInplaceOne"}


def _kernel(placed: Placed) -> str:
    """A type that ends in D is the same kernel, with an argument fixed at compile time."""
    return placed.row.type.removesuffix("D")


def _first_difference(a: Shape, b: Shape) -> int:
    return next((axis for axis, (m, n) in enumerate(zip(a, b, strict=False)) if m != n), 0)


@translates("TensorMove", "Identity")
def _copy(placed: Placed) -> None:
    source = placed.input(0)
    move(placed.plan, "TensorMove", source, placed.output().view(source.shape))


@translates(
    "Slice",
    "SliceD",
    "StridedSlice",
    "StridedSliceD",
    "StridedSliceV2",
    "StridedSliceV3",
    "AsStrided",
)
def _slice(placed: Placed) -> None:
    source, out = placed.input(0), placed.output()
    is_box = source.ndim == out.ndim and all(map(int.__ge__, source.shape, out.shape))
    if not is_box and (out.elements > source.elements or source.ndim == out.ndim):
        raise ValueError("the output is not a part of the input")
    placed.plan.note("A slice is taken to start at the first element, with steps of one.")
    kernel = "StridedSlice" if "StridedSlice" in placed.row.type else _kernel(placed)
    move(placed.plan, kernel, source.view(out.shape, source.strides if is_box else None), out)


@translates("BroadcastTo", "BroadcastToD", "Expand", "ExpandD", "Tile", "TileD")
def _broadcast(placed: Placed) -> None:
    source, out = placed.input(0), placed.output()
    shape = (1,) * (out.ndim - source.ndim) + source.shape
    if any(not own or n % own for own, n in zip(shape, out.shape, strict=True)):
        raise ValueError("the output is not the input repeated")
    # Each axis becomes two: the repeats, then the input's own length.
    split = tuple(m for own, n in zip(shape, out.shape, strict=True) for m in (n // own, own))
    once = source.view(tuple(m for own in shape for m in (1, own)))
    move(placed.plan, "BroadcastTo", once.expand(split), out.view(split))


def _parts(tensors: list[Tensor | None], whole: Tensor) -> list[Tensor]:
    """The tensors that make up `whole`, without an axis that is passed before or after them."""
    parts = [t for t in tensors if t and t.dtype is whole.dtype and t.elements]
    for chosen in (parts, parts[:-1], parts[1:]):
        if chosen and sum(part.elements for part in chosen) == whole.elements:
            return chosen
    raise ValueError("the parts do not add up to the whole")


def _matrices(parts: list[Tensor], whole: Tensor) -> list[Tensor]:
    """The parts and then the whole, as matrices that join along their rows."""
    rows = prod(whole.shape[: _first_difference((*parts[0].shape, 0), whole.shape)])
    if any(part.elements % rows for part in parts):
        raise ValueError("the parts do not join along one axis")
    return [tensor.view((rows, tensor.elements // rows)) for tensor in (*parts, whole)]


@translates("Concat", "ConcatD", "ConcatV2", "ConcatV2D", "Pack")
def _join(placed: Placed) -> None:
    *parts, out = _matrices(_parts(placed.inputs, placed.output()), placed.output())
    side_by_side(placed.plan, "Pack" if placed.row.type == "Pack" else "ConcatD", parts, out)


@translates("Split", "SplitD", "SplitV", "SplitVD", "Unpack")
def _split(placed: Placed) -> None:
    whole = max(filter(None, placed.inputs), key=lambda tensor: tensor.elements)
    *parts, source = _matrices(_parts(placed.outputs, whole), whole)
    starts = accumulate((part.shape[1] for part in parts), initial=0)
    pieces = [(source.narrow(1, at, p.shape[1]), p) for at, p in zip(starts, parts, strict=False)]
    assemble(placed.plan, _kernel(placed), pieces, source)
    kernels = placed.plan.kernels
    kernels[-1] = replace(kernels[-1], inputs=[source], outputs=parts)


@translates("Gather", "GatherV2", "GatherV2D", "GatherV3", "Embedding")
def _gather(placed: Placed) -> None:
    table, index, out = placed.input(0), placed.input(1), placed.output()
    for axis in range(table.ndim):
        if prod((*table.shape[:axis], index.elements, *table.shape[axis + 1 :])) == out.elements:
            shape = (*table.shape[:axis], *index.shape, *table.shape[axis + 1 :])
            placed.op("aclnnGatherV2", table, axis, index, out.view(shape))
            return
    raise ValueError("no axis of the table gives the output")


@translates("Index", "GatherNd")
def _index(placed: Placed) -> None:
    table, out = placed.input(0), placed.output()
    index = [tensor for tensor in placed.inputs if tensor][-1]
    count = prod(index.shape[:-1]) if placed.row.type == "GatherNd" else index.elements
    width = out.elements // count
    rows = table.view((table.elements // width, width))
    placed.plan.note("The indices are taken to pick whole rows, along the leading axes.")
    placed.op("aclnnGatherV2", rows, 0, index.view((count,)), out.view((count, width)))
    placed.plan.kernels[-1] = replace(placed.plan.kernels[-1], name=placed.row.type)


@translates("GatherElements", "GatherElementsV2")
def _gather_elements(placed: Placed) -> None:
    table, index, out = placed.input(0), placed.input(1), placed.output()
    rows = table.view(out.shape) if table.elements >= out.elements else table.view(())
    placed.plan.note("Elements are taken to be picked from rows that are in the unified buffer.")
    formula = Formula(placed.row.type, lambda tile, _: tile, "gather")
    elementwise(placed.plan, formula, [rows, index.view(out.shape)], [out])


@translates("IndexPut", "IndexPutV2", "ScatterUpdate", "ScatterNdUpdate")
def _scatter(placed: Placed) -> None:
    target = placed.input(0)
    is_put = "IndexPut" in placed.row.type
    updates = placed.input(1 if is_put else 2)
    index = [tensor for tensor in placed.inputs if tensor][-1] if is_put else placed.input(1)
    count = prod(index.shape[:-1]) if "Nd" in placed.row.type else index.elements
    width = max(1, updates.elements // count)
    if count * width > target.elements:
        raise ValueError("there are more updates than elements")
    rows = updates.view((count, width)) if updates.elements >= count else updates.view(())
    # Rows spread over the target stand for the chosen ones: the same bytes, a burst for each.
    places = target.view((count, width), (target.elements // count, 1))
    placed.plan.note("The update is taken to be in place, and its indices all different.")
    move(placed.plan, placed.row.type, rows, places)


@translates(*_FILLS)
def _constant(placed: Placed) -> None:
    placed.op(_FILLS[placed.row.type], placed.output())


@translates("Fill", "FillD", "Fills", "FillV2")
def _fill(placed: Placed) -> None:
    placed.op("aclnnInplaceFillScalar", placed.output(), 1)


@translates("Range", "RangeD")
def _range(placed: Placed) -> None:
    out = placed.output()
    placed.op("aclnnArange", 0, out.elements, out=out.view((out.elements,)))


@translates("Tril", "Triu")
def _triangle(placed: Placed) -> None:
    placed.op(f"aclnn{placed.row.type}", placed.input(0), out=placed.output())


@translates("Pad", "PadD", "PadV2", "PadV3", "PadV3D")
def _pad(placed: Placed) -> None:
    source, out = placed.input(0), placed.output()
    growth = [n - own for own, n in zip(source.shape, out.shape, strict=True)]
    placed.plan.note("Padding is taken to be a constant, all of it after the data.")
    placed.op("aclnnConstantPadNd", source, [m for n in growth[::-1] for m in (0, n)], out=out)


@translates("TransData")
def _trans_data(placed: Placed) -> None:
    row, ends = placed.row, [placed.input(0), placed.output()]
    formats = [side[0].format.partition(":")[0] for side in (row.inputs, row.outputs) if side[0]]
    to_blocked = formats[1] in BLOCKED_FORMATS
    if to_blocked == (formats[0] in BLOCKED_FORMATS):
        raise ValueError(f"no conversion from {formats[0]} to {formats[1]} is modelled")
    plain, blocked = ends if to_blocked else ends[::-1]
    if formats[not to_blocked] in ("NHWC", "NDHWC"):
        placed.plan.note("A channels-last tensor is timed as a channels-first one.")
        plain = plain.view((plain.shape[0], plain.shape[-1], *plain.shape[1:-1]))
    placed.op("TransData", plain, blocked, formats[to_blocked], to_blocked)
