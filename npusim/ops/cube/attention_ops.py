"""Fused attention, for training and for inference."""

from collections.abc import Sequence

from npusim.base.tensor import Tensor, overlaps
from npusim.kernels.attention.flash_kernel import check_attention
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.movement import clashes, contiguous, copy_into
from npusim.ops.registry import op


@op("aclnnFlashAttentionScore", aten="scaled_dot_product_attention")
def flash_attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    out: Tensor | None = None,
    dense: bool = False,
    dropout: bool = False,
) -> Tensor:
    """As PyTorch's `scaled_dot_product_attention`, on [batch, head, position, feature].

    Strides stand for the vendor's other layouts, unless `dense` has the inputs made contiguous.
    With `dropout` it gives timing alone.
    """
    checks.require_tensors(query=query, key=key, value=value, mask=mask or key, out=out or key)
    check_attention(plan.product, query, key, value, mask)
    if dense:
        query, key, value = (contiguous(plan, t) for t in (query, key, value))
    if dropout:
        plan.values = "host"
        plan.note("Drawing the dropout mask and applying it are not timed.")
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
    check_attention(plan.product, query, key, value, None, key.dtype if is_narrow else None)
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
    plan.launch(name, [query, key, value, mask], [result], scale=scale, diagonal=diagonal)
    return out if result is out else copy_into(plan, result, out)


@op("aclnnFlashAttentionScoreGrad")
def flash_attention_grad(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    upstream: Tensor,
    gradients: Sequence[Tensor],
    causal: bool = False,
    dense: bool = False,
) -> Sequence[Tensor]:
    """Timing only. `gradients` are dense tensors for those of the query, the key and the value."""
    checks.require_tensors(query=query, key=key, value=value, upstream=upstream)
    check_attention(plan.product, query, key, value, None)
    checks.require_shape("upstream", upstream, (*query.shape[:3], value.shape[3]))
    sizes = [getattr(gradient, "elements", None) for gradient in gradients]
    cause = "gradients must be three tensors, as large as the query, the key and the value"
    checks.require(sizes == [t.elements for t in (query, key, value)], cause)
    inputs = [contiguous(plan, t) if dense else t for t in (query, key, value, upstream)]
    plan.launch("FlashAttentionScoreGrad", inputs, gradients, causal=causal)
    return gradients
