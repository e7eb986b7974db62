"""Choosing each token's experts."""

from math import prod

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Tensor, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.reduction.timed_rows import in_rows, timed_rows
from npusim.kernels.scan_sort.sorts import SORTED_RUN, merge_sort
from npusim.kernels.spec import kernel
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import chain


@kernel("MoeGatingTopK", "MoeGatingTopKSoftmax MoeGatingTopKSoftmaxV2", timing_only=True)
def gating_top_k(build: Builder, x: Tensor) -> None:
    """The largest weights in each row's softmax, and their indices."""
    require(x.ndim and build.out.ndim, "x and the weights must have a last dimension")
    build.note("Each row is sorted in full.")
    count, in_registers = prod(x.shape[:-1]), build.product.vector.register_based

    def steps(rows: int, length: int) -> list[Step]:
        padded = round_up(length, SORTED_RUN)
        if in_registers:
            scalars = build.product.work.merging_values * (length > SORTED_RUN)
        else:
            scalars = build.product.work.padding_values * bool(
                length * x.dtype.size_bytes % BLOCK_BYTES
            )
        softmax = chain("cast max sub exp add div", dt.FLOAT32, rows * padded)
        return [*softmax, *merge_sort(rows, length), Step("scalar", dt.INT32, rows * scalars)]

    timed_rows(build, [in_rows(x, count)], [in_rows(t, count) for t in build.outputs[:3]], steps)
