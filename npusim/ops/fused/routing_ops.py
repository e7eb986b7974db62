"""Choosing each token's experts, moving the tokens to them, and back."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Shape, Tensor
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused import narrow
from npusim.ops.fused.hosted import (
    Hosted,
    Read,
    hosted,
    one_of,
    require_within,
    sigmoid,
    softmax,
    timed_as,
    unmodelled,
)
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out


def _best(scores: Array, k: int) -> Array:
    return np.argsort(-scores, -1, kind="stable")[..., :k]


def _gate(plan: Plan, kernel: str, x: Tensor, k: int) -> list[Tensor]:
    checks.require(
        0 < k <= x.shape[-1], f"k is {k}; it must be from 1 to the {x.shape[-1]} experts"
    )
    results = [plan.output((*x.shape[:-1], k), dtype) for dtype in (x.dtype, dt.INT32)]
    plan.launch(kernel, [contiguous(plan, x)], results)
    return results


@op_with_out("aclnnMoeGatingTopKSoftmax", npu="npu_moe_gating_top_k_softmax")
def gate_by_softmax(plan: Plan, x: Tensor, finished: Tensor | None = None, k: int = 1) -> Hosted:
    """Gives the weights, the experts, and row numbers. A finished token gets no real expert."""
    checks.require(
        not finished or finished.shape == x.shape[:-1], "finished must have a flag for each token"
    )
    results = _gate(plan, "MoeGatingTopKSoftmax", x, k)

    def compute(read: Read) -> list[Array]:
        weights = softmax(read(x)).astype(x.dtype.numpy).astype(np.float32)
        experts, rows = _best(weights, k), np.arange(results[0].elements).reshape(k, -1).T
        chosen = np.where(read(finished)[..., None], x.shape[-1], experts) if finished else experts
        return [np.take_along_axis(weights, experts, -1), chosen, rows]

    return hosted(plan, [*results, plan.output(results[0].shape, dt.INT32)], compute)


@op_with_out("aclnnMoeGatingTopK", npu="npu_moe_gating_top_k")
def gate_by_groups(
    plan: Plan,
    x: Tensor,
    k: int,
    *,
    bias: Tensor | None = None,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    renorm: int = 0,
    norm_type: int = 0,
    out_flag: bool = False,
    routed_scaling_factor: float = 1.0,
    eps: float = 1e-20,
) -> Hosted:
    """Gives the weights, the experts, and with `out_flag` every expert's softmax or sigmoid."""
    for name, flag in (
        ("group_select_mode", group_select_mode),
        ("renorm", renorm),
        ("norm_type", norm_type),
    ):
        one_of(name, flag, (0, 1))
    tokens, experts = x.shape
    fits = 0 < k_group <= group_count and experts % group_count == 0
    checks.require(
        fits and k <= k_group * experts // group_count,
        "k_group of group_count equal groups must hold k experts",
    )
    checks.require(not bias or bias.shape == (experts,), f"bias must have {experts} elements")
    results = _gate(plan, "MoeGatingTopK", x, k)

    def compute(read: Read) -> list[Any]:
        weights = (sigmoid if norm_type else softmax)(read(x))
        scores = (weights + (read(bias) if bias else 0)).reshape(
            tokens, group_count, experts // group_count
        )
        merits = np.sort(scores, -1)[..., -1 - group_select_mode :].sum(-1)
        is_open = np.zeros(merits.shape, bool)
        np.put_along_axis(is_open, _best(merits, k_group), True, -1)
        chosen = _best(np.where(is_open[..., None], scores, -np.inf).reshape(x.shape), k)
        y = np.take_along_axis(weights, chosen, -1)
        y = y / (y.sum(-1, keepdims=True) + eps) if norm_type or renorm else y
        return [y * routed_scaling_factor, chosen, weights if out_flag else 0]

    return hosted(plan, [*results, plan.output(x.shape, dt.FLOAT32)], compute)


@op_with_out("aclnnMoeInitRoutingV3", npu="npu_moe_init_routing_v2")
def init_routing(
    plan: Plan,
    x: Tensor,
    expert_idx: Tensor,
    *,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
    active_num: int = -1,
    expert_capacity: int = -1,
    expert_num: int = -1,
    drop_pad_mode: int = 0,
    expert_tokens_num_type: int = 0,
    expert_tokens_num_flag: bool = False,
    quant_mode: int = -1,
    active_expert_range: Sequence[int] = (),
    row_idx_type: int = 0,
) -> Hosted:
    """Gives the tokens in their experts' order, their places, the experts' counts, and scales."""
    unmodelled("other than -1, 0 and 1", quant_mode=quant_mode not in (-1, 0, 1))
    one_of("drop_pad_mode", drop_pad_mode, (0, 1))
    one_of("row_idx_type", row_idx_type, (0,) if drop_pad_mode else (0, 1))
    one_of("expert_tokens_num_type", expert_tokens_num_type, (0, 1, 2))
    checks.require(len(active_expert_range) in (0, 2), "active_expert_range must have 2 entries")
    (tokens, width), k, pairs = x.shape, expert_idx.shape[1], expert_idx.elements
    first, end = active_expert_range or (0, expert_num)
    checks.require(0 <= first < end, "give expert_num, or an active_expert_range that is not empty")
    checks.require(
        expert_idx.shape[0] == tokens, f"expert_idx must have a row for each of {tokens} tokens"
    )
    checks.require(quant_mode or (scale and offset), "quant_mode 0 needs scale and offset")
    if scale and tokens:
        shapes: dict[int, list[Shape]] = {
            -1: [(tokens,)],
            0: [(1,)],
            1: [(1, width), (end - first, width)],
        }
        one_of("the shape of scale", scale.shape, shapes[quant_mode])
    checks.require(
        not drop_pad_mode or (expert_capacity > 0 and expert_num >= end),
        "drop_pad_mode 1 needs expert_capacity and expert_num",
    )
    rows = (
        (expert_num, expert_capacity)
        if drop_pad_mode
        else (min(active_num, pairs) if active_num > 0 else pairs,)
    )
    is_listed = expert_tokens_num_type == 2
    results = [
        plan.output((*rows, width), x.dtype if quant_mode < 0 else dt.INT8),
        plan.output((pairs,), dt.INT32),
        plan.output((max(expert_num, end), 2) if is_listed else (end - first,), dt.INT64),
        plan.output((prod(rows),), dt.FLOAT32),
    ]
    if pairs:
        plan.launch(
            "MoeInitRoutingV3", [contiguous(plan, x), contiguous(plan, expert_idx)], results
        )

    def compute(read: Read) -> list[Any]:
        experts = read(expert_idx).reshape(-1)
        order = np.argsort(
            np.where(experts < first, np.iinfo(np.int32).max, experts), kind="stable"
        )
        active = order[: np.count_nonzero((first <= experts) & (experts < end))]
        counts, places = (
            np.bincount(experts[active] - first, minlength=end - first),
            np.arange(len(active)),
        )
        if drop_pad_mode:
            turns = places - (counts.cumsum() - counts)[experts[active] - first]
            active, places = (
                t[turns < expert_capacity]
                for t in (active, experts[active] * expert_capacity + turns)
            )
        index = np.full(pairs, -1)
        index[active] = places
        active, places = (t[places < prod(rows)] for t in (active, places))
        y, scales = np.zeros((prod(rows), width), results[0].dtype.numpy), np.zeros(prod(rows))
        moved = read(x)[active // k]
        if quant_mode == 1:
            smooth = (
                read(scale)[(experts[active] - first) % scale.shape[0]] if scale and tokens else 1
            )
            moved, peaks = narrow.quantise_rows(moved * smooth)
            scales[places] = peaks[:, 0]
        elif quant_mode == 0:
            moved = narrow.encode(moved * read(scale) + read(offset), "int8")
        elif scale:
            scales[places] = read(scale)[active // k]
        y[places] = moved.reshape(-1, width)
        tally = counts if expert_tokens_num_type or drop_pad_mode else counts.cumsum()
        if is_listed:
            tally, used = np.zeros(results[2].shape), np.flatnonzero(counts)
            tally[: len(used)] = np.c_[used + first, counts[used]]
        return [y, order if row_idx_type else index, tally if expert_tokens_num_flag else 0, scales]

    return hosted(plan, results, compute)


@op_with_out("aclnnMoeTokenPermute", npu="npu_moe_token_permute")
def permute(
    plan: Plan, tokens: Tensor, indices: Tensor, num_out_tokens: int = 0, padded_mode: bool = False
) -> Hosted:
    """Gives the tokens in their experts' order, and the row of each pair of token and expert."""
    checks.require(not padded_mode, "padded_mode must be false")
    checks.require(indices.shape[0] == tokens.shape[0], "indices must have a row for each token")
    pairs, k = indices.elements, prod(indices.shape[1:])
    rows = len(range(pairs)[: num_out_tokens or None])
    results = plan.output((rows, tokens.shape[1]), tokens.dtype), plan.output((pairs,), dt.INT32)
    if results[0].elements:
        plan.launch(
            "MoeTokenPermute", [contiguous(plan, tokens), contiguous(plan, indices)], results
        )

    def compute(read: Read) -> list[Array]:
        order = np.argsort(read(indices).reshape(-1), kind="stable")
        return [read(tokens)[order[:rows] // k], np.argsort(order)]

    return hosted(plan, results, compute)


def _gathered(read: Read, permuted: Tensor, places: Tensor, k: int) -> Any:
    """As [token, expert, feature]. A pair that was dropped gives zeros."""
    index = read(places)
    require_within("sorted_indices", index, max(places.elements, permuted.shape[0]))
    rows = np.zeros((len(index), permuted.shape[1]), np.float32)
    rows[index < permuted.shape[0]] = read(permuted)[index[index < permuted.shape[0]]]
    return rows.reshape(-1, k, permuted.shape[1])


@op_with_out("aclnnMoeTokenUnpermute", npu="npu_moe_token_unpermute")
def unpermute(
    plan: Plan,
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None = None,
    padded_mode: bool = False,
    restore_shape: Sequence[int] = (),
    *,
    top_k: int = 1,
) -> Hosted:
    """Sums each token's rows, weighted by `probs`. Without them, a token has `top_k` rows."""
    checks.require(not padded_mode, "padded_mode must be false")
    k, pairs = probs.shape[1] if probs else top_k, sorted_indices.elements
    checks.require(
        k > 0 and pairs % k == 0 and (not probs or probs.elements == pairs),
        "probs must have a weight for each index",
    )
    out = plan.output((pairs // k, permuted_tokens.shape[1]), permuted_tokens.dtype)
    unmodelled(
        "other than the result's", restore_shape=restore_shape and tuple(restore_shape) != out.shape
    )
    if permuted_tokens.elements:
        inputs = [t and contiguous(plan, t) for t in (permuted_tokens, sorted_indices, probs)]
        plan.launch("MoeTokenUnpermute", inputs, [out])

    def compute(read: Read) -> list[Array]:
        rows = _gathered(read, permuted_tokens, sorted_indices, k)
        return [(rows * read(probs)[..., None] if probs else rows).sum(1)]

    return hosted(plan, [out], compute)


@op_with_out("aclnnMoeTokenUnpermuteGrad")
def unpermute_grad(
    plan: Plan,
    grad: Tensor,
    sorted_indices: Tensor,
    rows: int,
    probs: Tensor | None = None,
    permuted_tokens: Tensor | None = None,
) -> Hosted:
    """Gives the gradients of `rows` permuted tokens and of `probs`, which needs those tokens."""
    k = probs.shape[1] if probs else 1
    fits = sorted_indices.elements == grad.shape[0] * k and bool(probs) == bool(permuted_tokens)
    checks.require(fits and rows >= 0, "sorted_indices, probs and permuted_tokens do not fit grad")
    results = (
        plan.output((rows, grad.shape[1]), grad.dtype),
        plan.output(probs.shape if probs else (0,), (probs or grad).dtype),
    )
    if results[0].elements:
        plan.launch("MoeTokenPermute", [contiguous(plan, grad), sorted_indices], results[:1])
    timed_as(plan, "MoeTokenPermute")

    def compute(read: Read) -> list[Any]:
        index, upstream = read(sorted_indices), read(grad)[:, None]
        require_within("sorted_indices", index, max(rows, len(index)))
        spread = (upstream * read(probs)[..., None] if probs else upstream).reshape(len(index), -1)
        dx = np.zeros(results[0].shape, np.float32)
        dx[index[index < rows]] = spread[index < rows]
        return [
            dx,
            permuted_tokens
            and (_gathered(read, permuted_tokens, sorted_indices, k) * upstream).sum(-1),
        ]

    return hosted(plan, results, compute)
