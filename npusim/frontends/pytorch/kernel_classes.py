"""The class of kernel that stands in for an aten op with no model."""

from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import torch

# Beyond those that PyTorch tags as pointwise or as reductions.
_PATTERNS = {
    "elementwise": """
        _prelu_kernel* binary_cross_entropy_backward complex hard*_backward huber_loss_backward
        log_sigmoid_* mse_loss_backward polar rrelu_with_noise smooth_l1_loss_backward
        soft_margin_loss_backward softshrink_backward
    """,
    "reduction": """
        _aminmax _masked_softmax* _weight_norm_interface* batch_norm_backward binary_cross_entropy
        binary_cross_entropy_with_logits dot equal huber_loss mse_loss multi*_margin_loss*
        native_batch_norm_backward native_group_norm_backward renorm smooth_l1_loss soft_margin_loss
        vdot
    """,
    "sort": "_unique* isin kthvalue median mode multinomial nanmedian unique_dim",
    "scan": "_logcumsumexp masked_scatter masked_select nonzero* unique*_consecutive",
    "window": "*upsample_* fractional_max_pool* max_unpool*",
    "matmul": "_cdist_forward _scaled_mm _weight_int8pack_mm",
}


@cache
def class_of(op: Any) -> str:
    """Empty for an op that only moves or makes data, or that is like no kernel."""
    name = op.overloadpacket.__name__.removesuffix("_")
    for kernel_class, patterns in _PATTERNS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return kernel_class
    if torch.Tag.reduction in op.tags:
        return "reduction"
    return "elementwise" if torch.Tag.pointwise in op.tags else ""
