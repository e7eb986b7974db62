"""`torch.autocast("npu")`, with the vendor's policy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from npusim.frontends.pytorch.operands import mapped, tensors_in
from npusim.frontends.pytorch.translation import find_overload

_KEY = "AutocastPrivateUse1"
_KEYS = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEY))
_LOWER = """
    _convolution _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv addr baddbmm bmm
    chain_matmul conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d.input
    conv_transpose3d.input convolution einsum gru_cell linalg_multi_dot linear lstm_cell matmul mm
    mv prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
"""
_FLOAT32 = """
    acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity
    dist erfinv exp expm1 frobenius_norm.dim group_norm hinge_embedding_loss huber_loss kl_div
    l1_loss layer_norm log log10 log1p log2 logsumexp margin_ranking_loss mse_loss multi_margin_loss
    multilabel_margin_loss native_layer_norm nll_loss nll_loss2d norm.Scalar norm.ScalarOpt_dim
    nuclear_norm nuclear_norm.dim pdist poisson_nll_loss pow.Scalar pow.Tensor_Scalar
    pow.Tensor_Tensor reciprocal renorm rsqrt sinh smooth_l1_loss soft_margin_loss softplus tan
    triplet_margin_loss
"""
_WIDEST = "addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot"
# These are asked for a float32 result, unless the caller gave a dtype.
_FLOAT32_RESULT = """
    cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm log_softmax.int
    prod prod.dim_int softmax.int sum sum.dim_IntList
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
    for name in _FLOAT32_RESULT.split():
        kernels.impl(name, partial(_ask_for_float32, name), _KEY)
    kernels.impl("binary_cross_entropy", _refuse, _KEY)


def _refuse(*args: Any) -> None:
    raise RuntimeError(
        "binary_cross_entropy and BCELoss are unsafe to autocast; "
        "use binary_cross_entropy_with_logits or BCEWithLogitsLoss"
    )


def _ask_for_float32(name: str, /, *args: Any, **kwargs: Any) -> Any:
    is_given = any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values()))
    if _eligible(args[0]) and not is_given:
        kwargs["dtype"] = torch.float32
    with torch._C._ExcludeDispatchKeyGuard(_KEYS):
        return find_overload(name)(*args, **kwargs)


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
