"""`torch.autocast("npu")`, with the policy that PyTorch documents for accelerators."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from npusim.frontends.pytorch.operands import mapped, tensors_in
from npusim.frontends.pytorch.translation import find_overload

_KEY = "AutocastPrivateUse1"
_KEYS = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))
_LOWER = """
    addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d.input conv_transpose3d.input convolution einsum gru_cell linalg_multi_dot
    linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention
"""
_FLOAT32 = """
    acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    cumprod cumsum dist erfinv exp expm1 group_norm hinge_embedding_loss huber_loss kl_div l1_loss
    layer_norm linalg_vector_norm log log10 log1p log2 log_softmax.int logsumexp margin_ranking_loss
    mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss nll_loss2d pdist
    poisson_nll_loss pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor prod prod.dim_int reciprocal
    renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss softmax.int softplus sum
    sum.dim_IntList tan triplet_margin_loss
"""
_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot
"""


def register(kernels: Any, fallbacks: Any) -> None:
    fallbacks.fallback(torch.library.fallthrough_kernel, _KEY)
    for names, choose in (
        (_LOWER, lambda args: torch.get_autocast_dtype("npu")),
        (_FLOAT32, lambda args: torch.float32),
        (_WIDEST, _widest),
    ):
        for name in names.split():
            kernels.impl(name, partial(_cast_and_run, name, choose), _KEY)


def _widest(args: Any) -> torch.dtype:
    dtypes = {tensor.dtype for tensor in tensors_in(args) if _eligible(tensor)}
    return dtypes.pop() if len(dtypes) == 1 else torch.float32


def _eligible(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.device.type == "npu"
        and value.dtype in (torch.float16, torch.bfloat16, torch.float32)
    )


def _cast_and_run(
    name: str, choose: Callable[[Any], torch.dtype], /, *args: Any, **kwargs: Any
) -> Any:
    op, dtype = find_overload(name), choose(args)
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        args, kwargs = mapped(lambda v: v.to(dtype) if _eligible(v) else v, (args, kwargs))
        return op(*args, **kwargs)
