"""Sorting each row of the last axis, or finding its largest elements."""

from math import ceil, log, log2, prod

from npusim.base import dtypes as dt
from npusim.base.dtypes import DType
from npusim.base.errors import require
from npusim.base.tensor import Tensor, ceil_div, round_up
from npusim.kernels.builder import Builder, no_values
from npusim.kernels.partition import cut, partition_tiles
from npusim.kernels.reduction.timed_rows import in_rows, timed_rows
from npusim.kernels.spec import kernel
from npusim.program import Compute, Step
from npusim.program.pipes import S
from npusim.program.steps import chain

# A sort orders runs of this length, and each later pass merges four runs.
SORTED_RUN = 32
# Two comparisons and a move for each level of a heap.
_SIFT_OPERATIONS = 3


def merge_sort(rows: int, length: int) -> list[Step]:
    """Each pass moves a record of two words, a key and its index, for each element."""
    merges = (((length - 1) // SORTED_RUN).bit_length() + 1) // 2
    return chain(f"sort*{1 + merges}", dt.FLOAT32, 2 * rows * round_up(length, SORTED_RUN))


def _radix_passes(dtype: DType, elements: int) -> list[Step]:
    """A histogram and a selection for each byte of the key."""
    lanes = dt.INT64 if dtype.size_bytes == 8 else dt.FLOAT32
    return chain("sort gather*2", lanes, elements, dtype.size_bytes)


def rows_on_aicpu(build: Builder, x: Tensor, outputs: list[Tensor], row_operations: int) -> None:
    """Operands are [rows, any width]. A row stays on one core."""
    cores = build.product.aicpu.cores
    partition = partition_tiles(x.shape[:1], (ceil_div(x.shape[0], cores),), cores)

    def body(start: tuple[int], size: tuple[int]) -> list[Compute]:
        source, *targets = (cut(t, (*start, 0), (*size, t.shape[1])) for t in (x, *outputs))
        steps = (Step(build.name, x.dtype, size[0] * row_operations),)
        return [Compute(build.name, no_values, tuple(targets), (source,), steps, S)]

    groups = partition.groups(lambda core: partition.loops(core, body))
    build.add("aicpu", groups, [x], outputs, tiles=partition.tiles)
    build.note(f"{build.name} of {x.dtype} falls to the AI CPU, whose costs are assumed.")


@kernel("TopKV2 TopK TopKD TopKV3", "Sort SortV2", timing_only=True)
def top_k(build: Builder, x: Tensor) -> None:
    """The outputs are the first values of each row, and their indices."""
    count, length = prod(x.shape[:-1]), prod(x.shape[-1:])
    x, outputs = in_rows(x, count), [in_rows(t, count) for t in (build.out, *build.outputs[1:2])]
    k, product = outputs[0].shape[1], build.product
    require(k <= length, "the output is longer than the input")
    if not product.runs_on_core(build.name, x.dtype):
        # In random order, a heap of k takes in k ln(length / k) later elements.
        sifts = k * (1 + log(length / k)) * log2(k)
        rows_on_aicpu(build, x, outputs, length + ceil(_SIFT_OPERATIONS * sifts))
        return
    is_merged = x.dtype.kind == "float" and length <= product.tiling.longest_merged_row
    by_radix = product.vector.register_based and not is_merged
    build.note("The vendor's tiling of this kernel is not modelled; rows fill the buffer.")

    def steps(rows: int, piece: int) -> list[Step]:
        setup = Step("scalar", dt.INT32, rows * build.product.work.sorted_row_values)
        # The winners of a piece are merged with those of the others, four lists at a time.
        merges = ((ceil_div(length, piece) - 1).bit_length() + 1) // 2
        joining = chain("sort " * merges, dt.FLOAT32, 2 * min(k, piece))
        if by_radix:
            winners = merge_sort(rows, min(k, piece))
            return [setup, *_radix_passes(x.dtype, rows * piece), *winners, *joining]
        return [setup, *merge_sort(rows, piece), *joining]

    timed_rows(build, [x], outputs, steps, splits_rows=True)
