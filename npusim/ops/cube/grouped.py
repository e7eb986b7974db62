"""aclnnGroupedMatmul: each run of rows times a weight of its own, as in a mixture of experts."""

from collections.abc import Sequence
from itertools import pairwise

from npusim.base.tensor import Shape, Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.matmul.cube_core import accumulator_of
from npusim.kernels.matmul.matmul_tiler import Reading, Schedule, Terms, cube_cores, matmul_program
from npusim.kernels.matmul.result_tiles import largest_tile
from npusim.kernels.partition import Partition, TileRun
from npusim.ops import checks
from npusim.ops.cube.matmul import readable, require_cube_dtype
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out


@op_with_out("aclnnGroupedMatmul")
def grouped_matmul(
    plan: Plan, x: Tensor, weight: Tensor, group_list: Sequence[int], bias: Tensor | None = None
) -> Tensor:
    """Group g is the rows of `x` up to `group_list[g]`, times `weight[g]`, plus `bias[g]`."""
    checks.require_tensors(x=x, weight=weight, bias=bias or x)
    require_cube_dtype(plan.product, x.dtype)
    checks.require(weight.dtype is x.dtype, f"x is {x.dtype}, but weight is {weight.dtype}")
    fits = (x.ndim, weight.ndim) == (2, 3) and x.shape[1] == weight.shape[1] > 0
    checks.require(fits, "x must be [rows, depth], and weight [groups, depth, columns]")
    (groups, _, columns), rows = weight.shape, x.shape[0]
    ends = list(group_list) if isinstance(group_list, list | tuple) else []
    rising = all(type(end) is int for end in ends) and sorted([0, *ends]) == [0, *ends]
    cause = f"group_list must give the row at which each of {groups} groups ends, the last {rows}"
    checks.require(rising and len(ends) == groups and ends[-1:] == [rows], cause)
    if bias:
        checks.require_shape("bias", bias, (groups, columns))
        checks.require_cast("bias", bias.dtype, "the product", accumulator_of(x.dtype))
    dtype = x.dtype if x.dtype.size_bytes > 1 else accumulator_of(x.dtype)
    out = plan.output((rows, columns), dtype)
    if out.elements:
        bias = bias and contiguous(plan, bias)
        grouped_kernel(plan, Terms(readable(plan, x), readable(plan, weight), out, bias), ends)
    return out


def grouped_kernel(plan: Plan, terms: Terms, ends: Sequence[int], fractal: bool = False) -> None:
    """Add the kernel. `right`, and each term with a value a column, starts with the group axis."""
    left, right, out = terms[:3]
    height, width = tile = largest_tile(plan, left, right)
    columns, cores = out.shape[1], cube_cores(plan, terms)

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
    runs: list[tuple[TileRun, ...]] = []
    alike: dict[object, list[int]] = {}
    # The host does not know the groups, so it launches every core.
    for core in range(cores):
        by_size: dict[Shape, list[Shape]] = {}
        for start, size in tiles[core::cores]:
            by_size.setdefault(size, []).append(start)
        own_runs = []
        for size, corners in sorted(by_size.items(), reverse=True):
            # A run steps along the first axis, whose index here is a place in `starts`.
            own_runs.append(
                TileRun(size, (len(starts), 0, 0), (len(corners), 1, 1), 0, len(corners))
            )
            starts += corners
        runs.append(tuple(own_runs))
        alike.setdefault(tuple((run.shape, run.count) for run in own_runs), []).append(core)
    partition = Partition(tuple(runs), tuple(map(tuple, alike.values())), len(tiles))
    schedule = Schedule(
        tile, partition, lambda at, size: terms_of(starts[at[0]], size), tuple(ends)
    )
    readings = Reading(unpadded=True), Reading(fractal, unpadded=True)
    matmul_program(plan, "GroupedMatmul", terms, schedule, readings)
