"""Rows that index or resample. A benchmark's row is a whole call; a profile's is the one kernel."""

from typing import Literal

from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.frontends.profile.placing import Placed, reads
from npusim.ops import index_ops, resample_ops
from npusim.ops.movement import contiguous


def _is_call(placed: Placed) -> bool:
    return placed.row.cache is not None


@reads("GatherElements")
def _gather(placed: Placed) -> None:
    table, index, dim = placed.input(0), placed.input(1), placed.attribute(int, "dim", "axis")
    if _is_call(placed):
        index_ops.gather(placed.plan, table, index, placed.output(), -1 if dim is None else dim)
    else:
        placed.launch([table, index], dim=dim)


@reads("ScatterElements")
def _scatter(placed: Placed) -> None:
    target, index, updates = placed.input(0), placed.input(1), placed.optional(2)
    dim, reduce = placed.attribute(int, "dim", "axis"), placed.attribute(str, "reduce") or ""
    if _is_call(placed):
        axis, reduce = -1 if dim is None else dim, "" if reduce == "none" else reduce
        index_ops.scatter(placed.plan, target, index, placed.output(), updates, axis, reduce)
    else:
        placed.launch([target, index, updates], target, dim=dim, reduce=reduce)


@reads("UnsortedSegmentSum")
def _segment_sum(placed: Placed) -> None:
    rows, segments = placed.input(0), placed.input(1)
    if _is_call(placed):
        width = rows.elements // segments.elements
        require(width and placed.output().elements % width == 0, "the output has other rows")
        out = placed.output().view((placed.output().elements // width, width))
        index_ops.segment_sum(placed.plan, rows, segments, out)
    else:
        placed.launch([rows, segments])


@reads("ResizeBilinearV2")
def _resize(placed: Placed) -> None:
    if _is_call(placed):
        resample_ops.resize_bilinear(placed.plan, placed.input(0), placed.output())
    else:
        placed.launch([placed.input(0)])


@reads("AdaptiveAvgPool3d")
def _adaptive_average(placed: Placed) -> None:
    if _is_call(placed) and placed.row.attrs:
        resample_ops.adaptive_average_3d(placed.plan, placed.input(0), placed.output())
    else:
        placed.launch([placed.input(0)])


@reads("GridSample")
def _grid_sample(placed: Placed) -> None:
    image, grid = placed.input(0), placed.input(1)
    modes = resample_ops.INTERPOLATIONS, resample_ops.PADDINGS
    kind = placed.attribute(Literal[modes[0]], "interpolation_mode") or modes[0][0]
    padding = placed.attribute(Literal[modes[1]], "padding_mode") or modes[1][0]
    if _is_call(placed):
        numbers = modes[0].index(kind), modes[1].index(padding)
        resample_ops.grid_sample(placed.plan, image, grid, placed.output(), *numbers)
    else:
        placed.launch([image, grid], interpolation_mode=kind, padding_mode=padding)


@reads("ApplyRotaryPosEmb")
def _rotate_both(placed: Placed) -> None:
    """The kernel takes [batch, position, head, feature], and a row of angles for each token."""
    plan, (query, key, *tables) = placed.plan, (placed.input(index, 2) for index in range(4))
    if not (_is_call(placed) and query.ndim == key.ndim == 4 and tables[0].ndim < 4):
        placed.launch([query, key, *tables], query, key)
        return
    order = (0, 2, 1, 3) if placed.attribute(int, "layout") == 1 else (0, 1, 2, 3)
    batch, positions, _, features = query.permute(*order).shape

    def widened(table: Tensor) -> Tensor:
        require(table.shape[-2] == positions, "cos has no axis of positions")
        half = table.view((table.elements // table.shape[-1], table.shape[-1]))
        if 2 * table.shape[-1] == features:
            table = plan.temporary((half.shape[0], features), table.dtype)
            plan.launch("ConcatD", [half, half], [table])
        size = positions * features
        require(table.elements in (size, batch * size), "cos does not fit the query")
        return contiguous(plan, table.view((table.elements // size, size)).expand((batch, size)))

    tables = list(map(widened, tables))
    both = [contiguous(plan, tensor.permute(*order)) for tensor in (query, key)]
    placed.launch([*both, *tables], *both)
    for tensor in both:
        contiguous(plan, tensor.permute(*order))
