"""Rows that move data, where the views must be worked out from the shapes."""

from math import prod

from npusim.base.errors import InputError, require
from npusim.base.tensor import Shape, Tensor
from npusim.frontends.profile.placing import Placed, reads


def _first_difference(a: Shape, b: Shape) -> int:
    return next((axis for axis, (m, n) in enumerate(zip(a, b, strict=False)) if m != n), 0)


@reads("TensorMove")
def _copy(placed: Placed) -> None:
    source = min(placed.input(0), placed.output(), key=lambda tensor: tensor.elements)
    placed.launch([placed.input(0).view(source.shape)], placed.output().view(source.shape))


@reads("Slice", "StridedSlice", "AsStrided")
def _slice(placed: Placed) -> None:
    source, out = placed.input(0), placed.output()
    is_box = source.ndim == out.ndim and all(map(int.__ge__, source.shape, out.shape))
    if not is_box and (out.elements > source.elements or source.ndim == out.ndim):
        raise InputError("the output is not a part of the input")
    placed.plan.note("A slice is taken to start at the first element, with steps of one.")
    placed.launch([source.view(out.shape, source.strides if is_box else None)], out)


@reads("BroadcastTo")
def _broadcast(placed: Placed) -> None:
    source, out = placed.input(0), placed.output()
    shape = (1,) * (out.ndim - source.ndim) + source.shape
    if source.ndim > out.ndim or any(n % own for own, n in zip(shape, out.shape, strict=True)):
        raise InputError("the output is not the input repeated")
    # Each axis becomes two: the repeats, then the input's own length.
    split = tuple(m for own, n in zip(shape, out.shape, strict=True) for m in (n // own, own))
    once = source.view(tuple(m for own in shape for m in (1, own)))
    placed.launch([once.expand(split)], out.view(split))


def _parts(tensors: list[Tensor | None], whole: Tensor) -> list[Tensor]:
    """The tensors that make up `whole`, without an axis that is passed before or after them."""
    parts = [t for t in tensors if t and t.dtype is whole.dtype and t.elements]
    for chosen in (parts, parts[:-1], parts[1:]):
        if chosen and sum(part.elements for part in chosen) == whole.elements:
            return chosen
    raise InputError("the parts do not add up to the whole")


def _matrices(parts: list[Tensor], whole: Tensor) -> list[Tensor]:
    """The parts and then the whole, as matrices that join along their rows."""
    rows = prod(whole.shape[: _first_difference((*parts[0].shape, 0), whole.shape)])
    if any(part.elements % rows for part in parts):
        raise InputError("the parts do not join along one axis")
    return [tensor.view((rows, tensor.elements // rows)) for tensor in (*parts, whole)]


@reads("ConcatD", "Pack")
def _join(placed: Placed) -> None:
    *parts, out = _matrices(_parts(placed.inputs, placed.output()), placed.output())
    placed.launch(parts, out)


@reads("Split", "SplitV", "Unpack")
def _split(placed: Placed) -> None:
    whole = max([placed.input(0), *filter(None, placed.inputs)], key=lambda tensor: tensor.elements)
    *parts, source = _matrices(_parts(placed.outputs, whole), whole)
    placed.launch([source], *parts)


@reads("TransData")
def _trans_data(placed: Placed) -> None:
    if not any(placed.outputs):
        placed.plan.note("No output is recorded; a FRACTAL_NZ matrix is taken to be made plain.")
        *outer, across, down, rows, lanes = (blocked := placed.input(0, 4)).shape
        matrix = placed.plan.temporary((*outer, down * rows, across * lanes), blocked.dtype)
        placed.launch([blocked], matrix, format="FRACTAL_NZ", to_blocked=False)
        return
    row, ends = placed.row, [placed.input(0), placed.output()]
    formats = [side[0].format.partition(":")[0] for side in (row.inputs, row.outputs) if side[0]]
    is_blocked = ["FRACTAL" in name or "C0" in name for name in formats]
    cause = f"no conversion from {formats[0]} to {formats[1]} is modelled"
    require(is_blocked[0] != is_blocked[1], cause)
    plain = is_blocked.index(False)
    if formats[plain] in ("NHWC", "NDHWC") and ends[plain].ndim > 1:
        placed.plan.note("A channels-last tensor is timed as a channels-first one.")
        batch, *pixels, channels = ends[plain].shape
        ends[plain] = ends[plain].view((batch, channels, *pixels))
    placed.launch(ends[:1], ends[1], format=formats[1 - plain], to_blocked=is_blocked[1])


@reads("Transpose")
def _transpose(placed: Placed) -> None:
    source, target = placed.input(0), placed.output()
    order = placed.row.attrs.get("perm")
    if order is None:
        order = _inferred(source.shape, target.shape)
        placed.plan.note("The order of the axes is inferred from the shapes.")
    is_list = isinstance(order, list) and all(type(axis) is int for axis in order)
    axes = [axis + source.ndim * (axis < 0) for axis in order] if is_list else None
    if axes is None or sorted(axes) != list(range(source.ndim)):
        raise InputError(f"perm is {order}, but must name each axis once")
    view = source.permute(*axes)
    if view.shape != target.shape:
        raise InputError(f"perm {order} does not give the shape of the output")
    placed.launch([view], target)


def _inferred(source: Shape, target: Shape) -> list[int]:
    """Axes of one length keep their order, unless nothing would then move."""
    require(len(source) == len(target), "the output has another rank than the input")
    free, order = list(range(len(source))), []
    for length in target:
        matching = [axis for axis in free if source[axis] == length]
        if not matching:
            raise InputError("the output's shape is no permutation of the input's")
        order.append(matching[0])
        free.remove(matching[0])
    twins = [(a, b) for b in order for a in range(b) if source[a] == source[b] > 1]
    if source == target and twins:
        a, b = twins[-1]
        order[a], order[b] = order[b], order[a]
    return order
