"""Choosing each token's experts."""

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Builder
from npusim.kernels.partition import as_rows
from npusim.kernels.reduction.row_formula import Chains, RowFormula, add_states, total
from npusim.kernels.reduction.row_tiler import rowwise
from npusim.kernels.spec import kernel

# A sort orders runs of this length, and each later pass merges four runs.
_SORTED_RUN = 32


@kernel("MoeGatingTopK MoeGatingTopKSoftmax MoeGatingTopKSoftmaxV2", timing_only=True)
def gating_top_k(build: Builder, x: Tensor) -> None:
    """The largest weights in each row's softmax, and their indices."""
    require(x.ndim and build.out.ndim, "x and the weights must have a last dimension")
    build.note("Each row is sorted in full; the store of its winners is timed as one element.")
    merges = (((x.shape[-1] - 1) // _SORTED_RUN).bit_length() + 1) // 2

    def unused(weights: Array) -> tuple[Array, Array]:
        return weights, np.zeros_like(weights)

    chains = Chains(f"exp sort*{1 + merges}", "max add", "move", "sub div")
    formula = RowFormula(chains, lambda tile: (total(tile),), add_states, unused, temporaries=4)
    rows = as_rows(x, x.ndim - 1)
    results = [build.result((rows.shape[0], build.out.shape[-1]), d) for d in (x.dtype, dt.INT32)]
    rowwise(build, formula, [rows], row_outputs=[t.view(rows.shape[:1]) for t in results])
