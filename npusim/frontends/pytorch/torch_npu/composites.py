"""The vendor's extra functions, written with PyTorch's own."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# For each layout, the axes that bring it to [batch, head, position, feature].
_AXES = {"BNSD": (0, 1, 2, 3), "BSND": (0, 2, 1, 3), "BSH": (0, 2, 1, 3), "SBH": (1, 2, 0, 3)}


def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """The output, and the reciprocal of each row's root mean square."""
    result: tuple[Tensor, Tensor] = torch._fused_rms_norm(self, gamma.shape, gamma, epsilon)
    return result


def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    *,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    **options: Any,
) -> tuple[Tensor]:
    """Only the first output is given. True in `atten_mask` hides a key."""
    given = [n for n, v in options.items() if v is not None and not (type(v) is int and not v)]
    given = [name for name in given if name not in ("inner_precise", "sync", "gen_mask_parallel")]
    if input_layout not in _AXES or given:
        raise NotImplementedError(
            f"npu_fusion_attention with {', '.join(given) or input_layout} is not simulated; "
            "use torch.nn.functional.scaled_dot_product_attention"
        )
    axes, packed = _AXES[input_layout], len(input_layout) == 3
    features = query.shape[-1] // head_num
    query, key, value = (
        (torch.unflatten(t, -1, (-1, features)) if packed else t).permute(axes)
        for t in (query, key, value)
    )
    mask = None if atten_mask is None else atten_mask.logical_not()
    output = functional.scaled_dot_product_attention(
        query, key, value, mask, 1 - keep_prob, scale=scale, enable_gqa=True
    ).permute([axes.index(axis) for axis in range(4)])
    return (output.flatten(2) if packed else output.contiguous(),)
