"""Attention under autograd or with dropout: one fused call each way.

The host gives the values of the gradients, and with dropout those of the output too.
"""

from types import SimpleNamespace
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from npusim.frontends.capturing import recorded
from npusim.frontends.pytorch import randomness
from npusim.frontends.pytorch.aten.attention import is_fused, launch_mask
from npusim.frontends.pytorch.labels import call
from npusim.frontends.pytorch.operands import mapped
from npusim.frontends.pytorch.tensor_storage import block_of, describe, host_view
from npusim.frontends.pytorch.translation import Launcher


def differentiable(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    """The output, or None if the device would not fuse the call."""
    tensors = query, key, value, mask
    views: Any = *_described(tensors), is_causal
    if not is_fused(block_of(query).device.product, *views):
        return None
    options |= {"dropout_p": dropout_p, "is_causal": is_causal, "enable_gqa": True}
    return _Attention.apply(*tensors, options)  # type: ignore[no-untyped-call]


def _described(tensors: Any) -> Any:
    return mapped(lambda tensor: None if tensor is None else describe(tensor), tensors)


def _on_host(tensors: Any) -> Any:
    return [None if tensor is None else host_view(tensor) for tensor in tensors]


@recorded
def _with_dropout(tensors: Any, options: dict[str, Any], drawn: SimpleNamespace) -> torch.Tensor:
    drawn.state = randomness.generator.get_state()
    query, key, value, mask = _described(tensors)
    device, causal = block_of(tensors[0]).device, options["is_causal"]
    output: torch.Tensor = tensors[0].new_empty(*query.shape[:3], value.shape[3])
    if not device.timing_only:
        with randomness.device_stream(), torch._C._DisableAutocast():
            host_view(output).copy_(scaled_dot_product_attention(*_on_host(tensors), **options))
    with Launcher(device) as launch:
        launch_mask(launch, query, key, mask, causal)
        settings = {"causal": causal, "out": describe(output), "dense": True, "dropout": True}
        launch("aclnnFlashAttentionScore", query, key, value, mask, **settings)
    return output


@recorded
def _gradients(
    tensors: Any, upstream: torch.Tensor, options: dict[str, Any], drawn: SimpleNamespace
) -> list[torch.Tensor]:
    device = block_of(upstream).device
    gradients = [tensor.new_empty(tensor.shape) for tensor in tensors[:3]]
    if not device.timing_only:
        with torch.random.fork_rng([]), torch.enable_grad(), torch._C._DisableAutocast():
            # The same draws drop the same weights as in the forward pass.
            torch.set_rng_state(drawn.state)
            on_host = _on_host(tensors)
            leaves = [tensor.requires_grad_() for tensor in on_host[:3]]
            output = scaled_dot_product_attention(*on_host, **options)
            values = torch.autograd.grad(output, leaves, host_view(upstream))
        for gradient, value in zip(gradients, values, strict=True):
            host_view(gradient).copy_(value)
    operands = _described((*tensors[:3], upstream, gradients))
    call(device, "aclnnFlashAttentionScoreGrad", *operands, options["is_causal"], True)
    return gradients


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> torch.Tensor:
        *tensors, ctx.options = args
        ctx.save_for_backward(*tensors)
        ctx.drawn = SimpleNamespace(state=randomness.generator.get_state())
        if ctx.options["dropout_p"]:
            return _with_dropout(tensors, ctx.options, ctx.drawn)
        return scaled_dot_product_attention(*tensors, **ctx.options)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        return *_gradients(ctx.saved_tensors, upstream, ctx.options, ctx.drawn), None, None
