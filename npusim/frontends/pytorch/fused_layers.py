"""Ops that PyTorch fuses, taken apart into those that the device launches."""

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


def _add_relu(x: Tensor, other: Any, alpha: Any = 1, out: Tensor | None = None) -> Tensor:
    return torch.add(x, other, alpha=alpha, out=out).relu_()


def _matmul_backward(
    grad: Tensor, left: Tensor, right: Tensor, wanted: list[bool]
) -> tuple[Tensor | None, Tensor | None]:
    if right.ndim == 1:
        grad = grad[..., None]
    if left.ndim == 1:
        grad = grad[..., None, :]
    a, b = left[None] if left.ndim == 1 else left, right[:, None] if right.ndim == 1 else right
    of_left = of_right = None
    # A matrix that a batch shares has its gradient summed inside one product.
    if wanted[0] and a.ndim == 2 < b.ndim:
        of_left = (grad.movedim(-2, 0).flatten(1) @ b.mT.flatten(0, -2)).view(left.shape)
    elif wanted[0]:
        of_left = (grad @ b.mT).sum_to_size(a.shape).view(left.shape)
    if wanted[1]:
        if b.ndim == 2:
            a, grad = a.flatten(0, -2), grad.flatten(0, -2)
        # A linear layer's gradient comes out in the order in which its weight is stored.
        of_right = (grad.mT @ a).mT if b.ndim == 2 and b.stride(0) == 1 else a.mT @ grad
        of_right = of_right.sum_to_size(b.shape).view(right.shape)
    return of_left, of_right


def _renorm(x: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """PyTorch's own derivative would ask for norms in float64."""
    if p <= 0 or maxnorm < 0 or x.ndim < 2:
        raise RuntimeError("renorm takes p > 0, maxnorm >= 0 and at least 2 dimensions")
    others = [axis for axis in range(x.ndim) if axis != range(x.ndim)[dim]]
    norms = torch.linalg.vector_norm(
        x.to(torch.promote_types(x.dtype, torch.float32)), p, others, True
    )
    return (x * torch.where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)).to(x.dtype)


def _rms_norm(x: Tensor, shape: list[int], weight: Tensor | None = None, eps: Any = None) -> Any:
    """The vendor gives PyTorch no fused kernel for it; scripts call `npu_rms_norm` for that."""
    if list(x.shape[-len(shape) :]) != shape or (
        weight is not None and list(weight.shape) != shape
    ):
        raise RuntimeError(
            f"Given normalized_shape={shape}, expected an input that ends in it and a weight of it"
        )
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    return torch.ops.aten._fused_rms_norm.default._op_dk(composite, x, shape, weight, eps)[0]


def _one_hot(x: Tensor, classes: int = -1) -> Tensor:
    """The device also takes int32, and then gives it."""
    wide, key = x.long() if x.dtype is torch.int32 else x, torch._C.DispatchKey
    result: Tensor = torch.ops.aten.one_hot.default._op_dk(
        key.CompositeImplicitAutograd, wide, classes
    )
    return result.to(x.dtype)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "_native_multi_head_attention": _attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "matmul_backward": _matmul_backward,
    "one_hot": _one_hot,
    "renorm": _renorm,
    "rms_norm": _rms_norm,
    "_add_relu.Tensor": _add_relu,
    "_add_relu.out": _add_relu,
    "_add_relu_.Tensor": lambda x, other, alpha=1: x.add_(other, alpha=alpha).relu_(),
    "addbmm": _addbmm,
    "_addmm_activation": _addmm_activation,
}
