"""Writing rows of a tensor at indices, in place."""

from math import prod

from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.spec import kernel


@kernel("IndexPut", "IndexPutV2", timing_only=True)
def index_put(build: Builder, target: Tensor, updates: Tensor | None, *rest: Tensor | None) -> None:
    """The last input holds the indices. `updates` may be one value for all."""
    indices = next(filter(None, reversed(rest)), target.view(()))
    _scatter(build, target, indices.elements, updates or target.view(()))


@kernel("ScatterUpdate", "ScatterNdUpdate", timing_only=True)
def scatter_update(build: Builder, target: Tensor, indices: Tensor, updates: Tensor) -> None:
    _scatter(build, target, prod(indices.shape[: -1 if "Nd" in build.name else None]), updates)


def _scatter(build: Builder, target: Tensor, count: int, updates: Tensor) -> None:
    width = max(1, updates.elements // count)
    require(count * width <= target.elements, "there are more updates than elements")
    rows = updates.view((count, width)) if updates.elements >= count else updates.view(())
    # Rows spread over the target stand for the chosen ones: the same bytes, a burst for each.
    places = target.view((count, width), (target.elements // count, 1))
    build.note("The update is taken to be in place, and its indices all different.")
    elementwise(build, Formula(no_values), [rows], [places])
