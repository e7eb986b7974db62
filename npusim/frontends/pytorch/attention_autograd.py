"""Attention under autograd: one fused call each way. The host gives the gradients' values."""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from npusim.base.errors import RefusedError
from npusim.frontends.pytorch import generic
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.tensor_storage import block_of, describe, host_view


def differentiable(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    """The output, or None if the fused kernels cannot give the gradients."""
    if dropout_p or (mask is not None and mask.requires_grad):
        return None
    options["is_causal"] = is_causal
    return _Attention.apply(query, key, value, mask, options)  # type: ignore[no-untyped-call]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> torch.Tensor:
        *tensors, ctx.options = args
        ctx.save_for_backward(*tensors)
        return scaled_dot_product_attention(*tensors, **ctx.options)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        *inputs, mask = ctx.saved_tensors
        device = block_of(upstream).device
        gradients = [torch.empty_like(tensor) for tensor in inputs]
        if not device.timing_only:
            with torch.enable_grad(), torch._C._DisableAutocast():
                query, key, value = (host_view(tensor).requires_grad_() for tensor in inputs)
                host_mask = None if mask is None else host_view(mask)
                output = scaled_dot_product_attention(query, key, value, host_mask, **ctx.options)
                values = torch.autograd.grad(output, (query, key, value), host_view(upstream))
            for gradient, value in zip(gradients, values, strict=True):
                host_view(gradient).copy_(value)
        views = (describe(tensor) for tensor in (*inputs, upstream))
        operands = [view.expand((1,) * (4 - view.ndim) + view.shape) for view in views]
        written = [describe(gradient) for gradient in gradients]
        is_causal = ctx.options["is_causal"]
        try:
            call(device, "aclnnFlashAttentionScoreGrad", *operands, written, is_causal)
        except RefusedError:
            read = [upstream, *inputs, *([] if mask is None else [mask])]
            generic.time(device, "aten.scaled_dot_product_attention_backward", read, gradients)
        return *gradients, None, None
