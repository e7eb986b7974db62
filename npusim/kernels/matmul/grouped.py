"""GroupedMatmul: each run of rows times a weight of its own, as in a mixture of experts."""

from itertools import pairwise

from npusim.base.tensor import Shape, Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.matmul.batched import Fractal, batched, scaled_terms
from npusim.kernels.matmul.cube_core import accumulator_of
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
from npusim.kernels.reduction.fused_norms import dequant_swiglu_quant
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
    _grouped(build, scaled_terms(build.product, left, right, build.out, *scales), ends, fractal[1])


@kernel("GroupedMatmulSwigluQuant GroupedMatmulSwigluQuantV2", timing_only=True)
def grouped_swiglu(
    build: Builder,
    left: Tensor,
    right: Tensor,
    scale: Tensor,
    token_scale: Tensor,
    *,
    ends: Shape,
    is_fractal: bool = False,
) -> None:
    """The sums pass through the workspace, because quantising needs the whole of a row."""
    sums = build.temporary((left.shape[0], right.shape[2]), accumulator_of(left.dtype))
    _grouped(build, Terms(left, right, sums), ends, is_fractal)
    dequant_swiglu_quant(build, sums.narrow(0, 0, ends[-1]), scale, token_scale)


def _grouped(build: Builder, terms: Terms, ends: Shape, is_fractal: bool) -> None:
    left, right, out = terms[:3]
    readings = [Reading(unpadded=True), Reading(is_fractal, unpadded=True)]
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
