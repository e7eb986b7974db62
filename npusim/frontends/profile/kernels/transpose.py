"""Transpose, whose order of axes a profile does not record."""

from npusim.base.tensor import Shape
from npusim.frontends.profile.translation import Placed, translates
from npusim.ops.movement import move


@translates("Transpose", "TransposeD")
def _transpose(placed: Placed) -> None:
    source, target = placed.input(0), placed.output()
    order = placed.row.attrs.get("perm")
    if order is None:
        order = _inferred(source.shape, target.shape)
        placed.plan.note("The order of the axes is inferred from the shapes.")
    is_list = isinstance(order, list) and all(type(axis) is int for axis in order)
    axes = [axis + source.ndim * (axis < 0) for axis in order] if is_list else None
    if axes is None or sorted(axes) != list(range(source.ndim)):
        raise ValueError(f"perm is {order}, but must name each axis once")
    view = source.permute(*axes)
    if view.shape != target.shape:
        raise ValueError(f"perm {order} does not give the shape of the output")
    move(placed.plan, "Transpose", view, target)


def _inferred(source: Shape, target: Shape) -> list[int]:
    """Axes of one length keep their order, unless nothing would then move."""
    free, order = list(range(len(source))), []
    for length in target:
        matching = [axis for axis in free if source[axis] == length]
        if not matching:
            raise ValueError("the output's shape is no permutation of the input's")
        order.append(matching[0])
        free.remove(matching[0])
    twins = [(a, b) for b in order for a in range(b) if source[a] == source[b] > 1]
    if source == target and twins:
        a, b = twins[-1]
        order[a], order[b] = order[b], order[a]
    return order
