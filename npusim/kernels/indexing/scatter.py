"""Writing rows of a tensor at indices, in place."""

from math import ceil, prod

from npusim.base.dtypes import FLOAT32
from npusim.base.errors import require
from npusim.base.tensor import Tensor, axis_of
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.elementwise.formula import Formula
from npusim.kernels.elementwise.vector_tiler import elementwise
from npusim.kernels.indexing.item_tiler import Flow, itemwise, on_one_aicpu, scalar, threads, whole
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.steps import chain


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


@kernel(
    "InplaceIndexAdd", "InplaceScatterAdd ScatterAdd", "InplaceIndexAddWithSorted", timing_only=True
)
def index_add(
    build: Builder, target: Tensor, first: Tensor, second: Tensor, *, dim: int = 0
) -> None:
    """The indices and the updates come in either order."""
    indices, updates = sorted((first, second), key=lambda tensor: tensor.elements)
    _add_rows(build, target, indices, updates, prod(target.shape[axis_of(dim, target.ndim) + 1 :]))


@kernel(
    "UnsortedSegmentSum UnsortedSegmentSumD",
    "EmbeddingDenseGrad EmbeddingDenseGradV2",
    timing_only=True,
)
def segment_sum(build: Builder, rows: Tensor, indices: Tensor) -> None:
    """Adds to an output that was cleared before."""
    _add_rows(build, build.out, indices, rows, max(1, rows.elements // indices.elements))


def _add_rows(build: Builder, target: Tensor, indices: Tensor, updates: Tensor, width: int) -> None:
    """Each row is added by an atomic store, whose address the scalar unit works out."""
    count, spare = divmod(updates.elements, width)
    require(not spare and width <= target.elements, "the updates are not rows of the target")
    has_threads, is_wide = build.product.vector.register_based, target.dtype.size_bytes > 4
    if is_wide and not has_threads:
        on_one_aicpu(build, [indices, updates], target, updates.elements)
        return
    # Rows in sorted order are summed in float32, and scaled.
    instructions = "cast*3 duplicate add*2 muls" if build.name.endswith("Sorted") else ""
    # With threads, long rows are shared among the cores too.
    pieces = build.cores() if has_threads and width >= 32 * build.cores() else 1

    def steps(n: float) -> list[Step]:
        elements = ceil(n * width / pieces)
        # L2 adds 32-bit words itself. A thread retries a wider sum until it holds.
        work = build.product.work
        narrow = work.atomic_byte_gathers * target.dtype.size_bytes
        atomic = threads(elements, work.wide_atomic_gathers if is_wide else narrow)
        own = [atomic] if has_threads else chain(instructions, FLOAT32, elements)
        return [scalar(n / pieces * work.atomic_row_values), *own]

    stores = [Flow(target, min(updates.elements, target.elements), width)]
    itemwise(build, count * pieces, whole(indices, updates), stores, steps, prefetches=has_threads)
