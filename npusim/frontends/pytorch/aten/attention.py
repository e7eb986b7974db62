"""`scaled_dot_product_attention`: when it is fused, and what is launched around the kernel."""

from typing import Any

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor
from npusim.frontends.pytorch.translation import Launcher, translates
from npusim.ops.promotion import CORE_FLOATS
from npusim.product import Product

_MOST_HEADS, _MOST_FEATURES = 2048, 512
# The kernel takes any causal mask as a triangle of this size.
_CAUSAL_SHAPE = 2048, 2048


def is_fused(
    product: Product, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool
) -> bool:
    if not product.library.fuses_attention or not query.ndim == key.ndim == value.ndim == 4:
        return False
    batch, heads, queries, features = query.shape
    scores = batch, heads, queries, key.shape[2]
    if mask:
        axes = zip(reversed(mask.shape), reversed(scores), strict=False)
        if causal or mask.dtype is not dt.BOOL or mask.ndim > 4:
            return False
        if any(own not in (1, full) for own, full in axes):
            return False
    is_ragged = query.dtype is dt.FLOAT32 and (features % 4 or value.shape[3] % 4)
    return bool(
        query.dtype is key.dtype is value.dtype
        and query.dtype in CORE_FLOATS
        and not is_ragged
        and key.shape == (batch, *value.shape[1:3], features)
        and value.shape[0] == batch
        and key.elements
        and heads % key.shape[1] == 0
        and heads <= _MOST_HEADS
        and features <= _MOST_FEATURES
    )


def launch_mask(
    launch: Launcher, query: Tensor, key: Tensor, mask: Tensor | None, causal: bool
) -> None:
    """The vendor's kernel takes a mask of what is hidden, which each call makes anew."""
    if causal:
        ones = launch("aclnnInplaceFillScalar", launch.empty(_CAUSAL_SHAPE, dt.BOOL), True)
        launch("aclnnTriu", ones, 1)
    elif mask:
        scores = (*query.shape[:3], key.shape[2])
        taken = ((), scores[:2], (scores[0], 1), (1, 1))
        fits = mask.shape[-2:] == scores[2:] and mask.shape[:-2] in taken
        launch("aclnnLogicalNot", mask if fits else mask.expand(scores))


@translates("aclnnFlashAttentionScore")
def attention(
    launch: Launcher,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Dropout, whose values come from the host, is left to `attention_autograd`."""
    if dropout_p or not is_fused(launch.product, query, key, value, mask, is_causal):
        return NotImplemented
    launch_mask(launch, query, key, mask, is_causal)
    return launch("aclnnFlashAttentionScore", query, key, value, mask, scale, is_causal, dense=True)
