"""Ops that PyTorch fuses around matmuls, taken apart so that the cube does their work."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_KEY_PADDING = 1


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    features: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    query, key, value = (
        torch.unflatten(functional.linear(*operands), -1, (heads, features // heads)).transpose(
            1, 2
        )
        for operands in zip(
            (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True
        )
    )
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == _KEY_PADDING else mask).bool()
    weights = None
    if need_weights:
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        weights = (scores if mask is None else scores.masked_fill(mask, -torch.inf)).softmax(-1)
        mixed = weights @ value
        weights = weights.mean(1) if average_weights else weights
    else:
        allowed = None if mask is None else ~mask
        mixed = functional.scaled_dot_product_attention(query, key, value, allowed)
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


def _encoder_layer(x: Tensor, features: int, heads: int, /, *rest: Any) -> Tensor:
    projections, (use_gelu, norm_first, eps) = rest[:4], rest[4:7]
    first_norm, second_norm, up, down = (rest[at : at + 2] for at in range(7, 15, 2))
    mask, mask_type = (*rest[15:], None, None)[:2]
    activation = functional.gelu if use_gelu else functional.relu

    def attend(x: Tensor) -> Tensor:
        arguments: Any = (x, x, x, features, heads, *projections, mask, False, False, mask_type)
        return _attention(*arguments)[0]

    def feed_forward(x: Tensor) -> Tensor:
        return functional.linear(activation(functional.linear(x, *up)), *down)

    for block, (weight, bias) in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, (features,), weight, bias, eps))
        else:
            x = functional.layer_norm(x + block(x), (features,), weight, bias, eps)
    return x


def _addbmm(bias: Tensor, left: Tensor, right: Tensor, **scales: Any) -> Tensor:
    """The sum over the batch is one longer inner axis."""
    return torch.addmm(bias, left.transpose(0, 1).flatten(1), right.flatten(0, 1), **scales)


def _addmm_activation(*operands: Tensor, use_gelu: bool = False, **scales: Any) -> Tensor:
    product = torch.addmm(*operands, **scales)
    return functional.gelu(product) if use_gelu else product.relu()


COMPOSITES: dict[str, Callable[..., Any]] = {
    "_native_multi_head_attention": _attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "addbmm": _addbmm,
    "_addmm_activation": _addmm_activation,
}
