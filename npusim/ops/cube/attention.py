"""Fused attention, for training and for inference."""

from npusim.base import dtypes as dt
from npusim.base.tensor import Tensor
from npusim.kernels.attention.flash_kernel import attention_kernel
from npusim.kernels.builder import Plan
from npusim.ops import checks
from npusim.ops.cube.matmul import require_cube_dtype
from npusim.ops.movement import clashes, contiguous, copy_into, overlaps
from npusim.ops.registry import op


@op("aclnnFlashAttentionScore")
def flash_attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """As PyTorch's `scaled_dot_product_attention`, on [batch, head, position, feature]."""
    checks.require_tensors(query=query, key=key, value=value, mask=mask or key, out=out or key)
    check_attention(plan, query, key, value, mask)
    diagonal = 0 if causal else None
    return _attend(plan, "FlashAttentionScore", query, key, value, mask, scale, diagonal, out)


@op("aclnnFusedInferAttentionScore")
def infer_attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None = None,
    causal: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Attention over a cache, which may be of 8 bits. If `causal`, the last query sees all keys."""
    checks.require_tensors(query=query, key=key, value=value, out=out or key)
    is_narrow = key.dtype.size_bytes == 1 and key.dtype.kind in ("int", "float")
    check_attention(plan, query, key, value, None, key.dtype if is_narrow else None)
    if is_narrow:
        plan.note("An 8-bit cache goes straight to the cube; applying its scales is not timed.")
    diagonal = cache_diagonal(query, key, causal)
    return _attend(plan, "FusedInferAttentionScore", query, key, value, None, scale, diagonal, out)


def cache_diagonal(query: Tensor, key: Tensor, causal: bool) -> int | None:
    """The diagonal on which the last query sees all keys, or None if every query does."""
    return key.shape[2] - query.shape[2] if causal and query.shape[2] > 1 else None


def _attend(
    plan: Plan,
    name: str,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float | None,
    diagonal: int | None,
    out: Tensor | None,
) -> Tensor:
    shape = (*query.shape[:3], value.shape[3])
    out = out or plan.output(shape, query.dtype)
    checks.require_shape("out", out, shape)
    checks.require(out.dtype is query.dtype, f"out is {out.dtype}, but query is {query.dtype}")
    if not out.elements:
        return out
    query, key, value = (
        t if t.strides[3] == 1 else contiguous(plan, t) for t in (query, key, value)
    )
    # A block has read its own queries before it stores, but other blocks share the rest.
    aliased = clashes(query, out) or any(overlaps(t, out) for t in (key, value, mask) if t)
    result = out if out.strides[3] == 1 and not aliased else plan.temporary(shape, out.dtype)
    attention_kernel(plan, name, query, key, value, result, mask, scale, diagonal)
    return out if result is out else copy_into(plan, result, out)


def check_attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    cached: dt.DType | None = None,
) -> None:
    require_cube_dtype(plan.product, query.dtype)
    checks.require(query.dtype.size_bytes > 1, f"attention does not take {query.dtype}")
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        checks.require(tensor.ndim == 4, f"{name} must be [batch, head, position, feature]")
        dtype = cached if cached and name != "query" else query.dtype
        checks.require(tensor.dtype is dtype, f"{name} is {tensor.dtype}, not {dtype}")
    batch, heads, queries, features = query.shape
    checks.require_shape("key", key, (batch, *key.shape[1:3], features))
    checks.require_shape("value", value, (*key.shape[:3], value.shape[3]))
    checks.require(0 not in key.shape[1:], "there are no keys to attend to")
    cause = f"{heads} query heads cannot share {key.shape[1]} key heads evenly"
    checks.require(heads % key.shape[1] == 0, cause)
    if mask:
        checks.require(mask.dtype.kind in ("bool", "float"), "mask must be bool or floating-point")
        scores = query.view((batch, heads, queries, key.shape[2]))
        cause = f"mask has shape {list(mask.shape)}, which does not fit {list(scores.shape)}"
        checks.require(checks.broadcast_shape(mask, scores) == scores.shape, cause)
