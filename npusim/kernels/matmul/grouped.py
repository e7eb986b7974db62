"""GroupedMatmul: each run of rows times a weight of its own, as in a mixture of experts."""

from itertools import pairwise

from npusim.base.tensor import Shape, Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.batched import Fractal, batched, scaled_terms
from npusim.kernels.matmul.matmul_tiler import (
    Reading,
    Schedule,
    Terms,
    cube_cores,
    matmul_program,
    require_cube_dtype,
)
from npusim.kernels.matmul.result_tiles import largest_tile
from npusim.kernels.partition import TileRun, partition_of
from npusim.kernels.spec import kernel


@kernel("GroupedMatmul")
def grouped_matmul(
    build: Builder,
    left: Tensor,
    right: Tensor,
    *scales: Tensor | None,
    ends: Shape = (),
    fractal: Fractal = (False, False),
) -> None:
    """Group g ends at row `ends[g]`. Without `ends`, the operands are batches of equal groups.

    `scales` are as for a quantised matmul. They and `right` start with the group axis.
    """
    out, readings = build.out, [Reading(unpadded=True), Reading(fractal[1], unpadded=True)]
    terms = scaled_terms(build.product, left, right, out, *scales)
    if not ends:
        batched(build, terms, readings)
        return
    require_cube_dtype(build.product, left.dtype)
    height, width = tile = largest_tile(build, left, right)
    columns, cores = out.shape[1], cube_cores(build, terms)

    def terms_of(start: Shape, size: Shape) -> Terms:
        def own(term: Tensor) -> Tensor:
            return term.select(0, start[0] % term.shape[0])

        bias, scale, addend = (t and own(t) for t in (terms.bias, terms.scale, terms.addend))
        factors = (*map(own, terms.factors[:1]), *terms.factors[1:])
        return Terms(left, own(right), out, bias, scale, factors, addend).tile(start[1:], size)

    # The tiles go round the cores, and each group starts where the one before it stopped.
    tiles: list[tuple[Shape, Shape]] = [
        ((group, top, first), (1, min(height, end - top), min(width, columns - first)))
        for group, (begin, end) in enumerate(pairwise([0, *ends]))
        for top in range(begin, end, height)
        for first in range(0, columns, width)
    ]
    starts: list[Shape] = []
    runs: list[list[TileRun]] = [[] for _ in range(cores)]
    for core, own_runs in enumerate(runs):
        by_size: dict[Shape, list[Shape]] = {}
        for start, size in tiles[core::cores]:
            by_size.setdefault(size, []).append(start)
        for size, corners in sorted(by_size.items(), reverse=True):
            # A run steps along the first axis, whose index here is a place in `starts`.
            count = len(corners)
            own_runs.append(TileRun(size, (len(starts), 0, 0), (count, 1, 1), 0, count))
            starts += corners
    # The host does not know the groups, so it launches every core.
    partition = partition_of(runs, keeps_idle=True)
    schedule = Schedule(tile, partition, lambda at, size: terms_of(starts[at[0]], size))
    matmul_program(build, terms, schedule, readings)
