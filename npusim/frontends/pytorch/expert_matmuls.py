"""`torch._grouped_mm`. The vendor has no kernel for it, so PyTorch runs a matmul for each group."""

from itertools import pairwise
from typing import Any

import torch

from npusim.frontends.pytorch.translation import aten


def register(kernels: Any) -> None:
    kernels.impl("_grouped_mm", _grouped_mm, "PrivateUse1")


def _grouped_mm(rows: torch.Tensor, weights: torch.Tensor, ends: Any = None, *rest: Any) -> Any:
    """Skips the empty groups, which launch nothing, and are most of those in a decoding step."""
    is_by_expert = rows.ndim == 2 and weights.ndim == 3 and ends is not None and not rest
    if not (is_by_expert and ends.shape == weights.shape[:1] and ends.dtype is torch.int32):
        composite = torch._C.DispatchKey.CompositeExplicitAutograd
        return aten._grouped_mm.default._op_dk(composite, rows, weights, ends, *rest)
    out = rows.new_empty(len(rows), weights.shape[2])
    for expert, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
        if start < end:
            torch.mm(rows[start:end], weights[expert], out=out[start:end])
    return out
