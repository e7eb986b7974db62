"""Choosing each token's experts."""

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor
from npusim.kernels.builder import Plan
from npusim.kernels.reduction.row_tiler import Chains, RowFormula, as_rows, rowwise
from npusim.ops import checks
from npusim.ops.movement import contiguous
from npusim.ops.registry import op
from npusim.ops.rows.axes import add_states, require_real, total

# A sort orders runs of this length, and each later pass merges four runs.
_SORTED_RUN = 32


@op("MoeGatingTopK")
def gating_top_k(plan: Plan, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Timing alone, for the `k` largest weights in each row's softmax, and their indices."""
    require_real(plan, "x", x, floating=True)
    checks.require(x.ndim and 0 < k <= x.shape[-1], "k must be from 1 to the last dimension of x")
    plan.values = "host"
    plan.note("Each row is sorted in full; the store of its winners is timed as one element.")
    merges = (((x.shape[-1] - 1) // _SORTED_RUN).bit_length() + 1) // 2

    def unused(weights: Array) -> tuple[Array, Array]:
        return weights, np.zeros_like(weights)

    chains = Chains(f"exp sort*{1 + merges}", "max add", "move", "sub div")
    formula = RowFormula(
        "MoeGatingTopK", chains, lambda tile: (total(tile),), add_states, unused, temporaries=4
    )
    weights, indices = (plan.output((*x.shape[:-1], k), dtype) for dtype in (x.dtype, dt.INT32))
    rows = as_rows(contiguous(plan, x), x.ndim - 1)
    rowwise(plan, formula, [rows], row_outputs=[t.view(rows.shape[:1]) for t in (weights, indices)])
    return weights, indices
