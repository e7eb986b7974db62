"""Activations and filters of logits that PyTorch has no single op for."""

from math import prod
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, axis_of
from npusim.ops import checks
from npusim.ops.axis.gate_ops import swiglu
from npusim.ops.call_plan import Plan
from npusim.ops.fused.hosted import (
    Hosted,
    Read,
    hosted,
    require_within,
    same_dtype,
    sigmoid,
    softmax,
    timed_as,
)
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out

# What the vendor's kernel puts in the place of a masked score.
_MASKED = -10000


@op_with_out("aclnnClippedSwiglu", npu="npu_clipped_swiglu")
def clipped_swiglu(
    plan: Plan,
    x: Tensor,
    *,
    group_index: Tensor | None = None,
    dim: int = -1,
    alpha: float = 1.702,
    limit: float = 7.0,
    bias: float = 1.0,
    interleaved: bool = True,
) -> Hosted:
    """The SwiGLU of GPT-OSS. Only as many rows as `group_index` adds up to are computed."""
    out, rows = swiglu(plan, x, dim), prod(x.shape[: axis_of(dim, x.ndim)])
    timed_as(plan, "SwiGlu over every row")

    def compute(read: Read) -> list[Array]:
        flat = read(x).reshape(rows, x.elements // max(1, rows))
        gate, value = (flat[:, ::2], flat[:, 1::2]) if interleaved else np.split(flat, 2, 1)
        gate = np.minimum(gate, limit)
        y = gate * sigmoid(alpha * gate) * (value.clip(-limit, limit) + bias)
        y[read(group_index).sum() if group_index else rows :] = 0
        return [y]

    return hosted(plan, [out], compute)


@op_with_out("aclnnFastGelu", npu="npu_fast_gelu")
def fast_gelu(plan: Plan, self: Tensor) -> Tensor:
    out = plan.output(self.shape, self.dtype)
    plan.launch("FastGelu", [contiguous(plan, self)], [out], lambda x: x * sigmoid(1.702 * x))
    return out


@op_with_out("aclnnFastGeluBackward", npu="npu_fast_gelu_backward")
def fast_gelu_backward(plan: Plan, grad: Tensor, self: Tensor) -> Tensor:
    def slope(upstream: Array, x: Array) -> Any:
        gate = sigmoid(1.702 * x)
        return upstream * gate * (1 + 1.702 * x * (1 - gate))

    checks.require_shape("grad", grad, self.shape)
    out = plan.output(self.shape, self.dtype)
    plan.launch("FastGeluGrad", [contiguous(plan, grad), contiguous(plan, self)], [out], slope)
    return out


def _masked(
    plan: Plan, kernel: str, inputs: list[Tensor], mask: Tensor, fixed_triu_mask: bool
) -> Tensor:
    x = inputs[0]
    checks.require(not fixed_triu_mask, "fixed_triu_mask must be false")
    checks.require(
        checks.broadcast_shape(*inputs, mask) == x.shape == inputs[-1].shape,
        "mask must broadcast to the scores",
    )
    out = plan.output(x.shape, x.dtype)
    plan.launch(kernel, [contiguous(plan, t) for t in inputs], [out], dim=x.ndim - 1)
    timed_as(plan, f"{kernel}, without the scale and the mask")
    return out


@op_with_out("aclnnScaledMaskedSoftmax", npu="npu_scaled_masked_softmax")
def scaled_masked_softmax(
    plan: Plan, x: Tensor, mask: Tensor, scale: float = 1.0, fixed_triu_mask: bool = False
) -> Hosted:
    out = _masked(plan, "SoftmaxV2", [x], mask, fixed_triu_mask)
    return hosted(
        plan, [out], lambda read: [softmax(np.where(read(mask), _MASKED, read(x) * scale))]
    )


@op_with_out("aclnnScaledMaskedSoftmaxBackward", npu="npu_scaled_masked_softmax_backward")
def scaled_masked_softmax_backward(
    plan: Plan,
    y_grad: Tensor,
    y: Tensor,
    mask: Tensor,
    scale: float = 1.0,
    fixed_triu_mask: bool = False,
) -> Hosted:
    def compute(read: Read) -> list[Array]:
        upstream, weights = read(y_grad), read(y)
        slopes = weights * (upstream - (upstream * weights).sum(-1, keepdims=True))
        return [np.where(read(mask), 0, slopes * scale)]

    return hosted(plan, [_masked(plan, "SoftmaxGrad", [y_grad, y], mask, fixed_triu_mask)], compute)


@op_with_out("aclnnApplyTopKTopP", npu="npu_top_k_top_p")
def top_k_top_p(
    plan: Plan, logits: Tensor, p: Tensor | None = None, k: Tensor | None = None
) -> Hosted:
    """The logits, with -inf for all but each row's best `k`, and the best that make up `p`."""
    checks.require(p or k, "give p, k or both")
    checks.require(
        all(t.shape == logits.shape[:1] for t in (p, k) if t),
        "p and k must have an element for each row",
    )
    same_dtype(logits=logits, p=p)
    out = plan.output(logits.shape, logits.dtype)
    ranked = [plan.temporary(logits.shape, dtype) for dtype in (logits.dtype, dt.INT32)]
    plan.launch("Sort", [contiguous(plan, logits)], ranked)
    plan.launch("SoftmaxV2", ranked[:1], [out], dim=1)
    timed_as(plan, "Sort and SoftmaxV2")

    def compute(read: Read) -> list[Array]:
        order = np.argsort(read(logits), -1, kind="stable")
        rising = np.take_along_axis(read(logits), order, -1)
        if k:
            require_within("k, less one,", read(k) - 1, logits.shape[1])
            rising[rising < np.take_along_axis(rising, -read(k)[:, None], -1)] = -np.inf
        if p:
            rising[:, :-1][softmax(rising).cumsum(-1)[:, :-1] <= 1 - read(p)[:, None]] = -np.inf
        return [np.take_along_axis(rising, np.argsort(order, -1), -1)]

    return hosted(plan, [out], compute)
