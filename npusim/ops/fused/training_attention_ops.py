"""Fused attention for training, with every layout, dropout, and its gradient."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, round_up
from npusim.kernels.attention.flash_kernel import check_attention
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused import sequences as seq
from npusim.ops.fused.hosted import Hosted, Read, hosted, one_of, same_dtype, timed_as, unmodelled
from npusim.ops.fused.sequences import UNLIMITED, Masking, Span
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out

# Each of a row's statistics fills a block of 32 bytes.
_COPIES = 8
_MOST_FEATURES = 768
_Ints = Sequence[int]


def _kept(seed: int, offset: int, count: int, keep_prob: float) -> Array:
    random = np.random.default_rng([seed % 2**64, offset % 2**64])
    return random.random(count, np.float32) < np.float32(keep_prob)


@op_with_out("aclnnDropoutGenMask", npu="_npu_dropout_gen_mask")
def dropout_mask(
    plan: Plan,
    self: Tensor,
    size: _Ints,
    p: float,
    seed: int,
    offset: int,
    *,
    parallel: bool = True,
    sync: bool = False,
) -> Hosted:
    """A bit for each element, set if it is kept. `parallel` and `sync` only choose a stream."""
    checks.require(
        0 <= p <= 1 and min(size, default=0) >= 0, "p must be from 0 to 1, and no size negative"
    )
    mask = plan.output((round_up(prod(size), 128) // 8,), dt.UINT8)
    plan.launch("Fill", [], [mask], lambda: 0)
    timed_as(plan, "Fill")
    count = 8 * mask.elements
    return hosted(
        plan, [mask], lambda _: [np.packbits(_kept(seed, offset, count, 1 - p), bitorder="little")]
    )


@dataclass
class _Attention:
    """What the two directions share."""

    plan: Plan
    given: tuple[Tensor, Tensor, Tensor]
    heads: int
    layout: str
    pse: Tensor | None
    masking: Masking
    scale: float
    keep_prob: float
    ends: tuple[_Ints, _Ints]
    softmax_layout: str
    sink: Tensor | None
    stream: tuple[int, int]
    dropout_mask: Tensor | None

    def __post_init__(self) -> None:
        self.layout = self.layout.upper()
        one_of("input_layout", self.layout, ("BSH", "SBH", "BSND", "BNSD", "TND"))
        self.is_packed = self.layout == "TND"
        one_of("softmax_layout", self.softmax_layout, ("", "TND") if self.is_packed else ("",))
        checks.require(
            0 < self.keep_prob <= 1, f"keep_prob is {self.keep_prob}; it must be in (0, 1]"
        )
        query, key, value = self.given
        same_dtype(query=query, key=key, value=value, pse=self.pse)
        self.query = seq.arranged("query", query, self.layout, self.heads)
        batch, heads, queries, features = self.query.shape
        checks.require(
            heads == self.heads, f"head_num is {self.heads}, but query has {heads} heads"
        )
        checks.require(
            0 < features <= _MOST_FEATURES, f"a head must have 1 to {_MOST_FEATURES} features"
        )
        self.key_heads = key.shape[-1] // features
        self.key, self.value = self.arranged(key, "key"), self.arranged(value, "value")
        check_attention(self.plan.product, self.query, self.key, self.value, None)
        keys = self.key.shape[2]
        if self.is_packed:
            self.queries = seq.packed_spans("actual_seq_qlen", self.ends[0], queries)
            self.keys = seq.packed_spans("actual_seq_kvlen", self.ends[1], keys)
        else:
            self.queries, self.keys = (seq.padded_spans("", (), batch, n) for n in (queries, keys))
        self.size = seq.equal_batch(self.plan, self.queries, self.keys, self.is_packed)
        longest = (max((s.length for s in spans), default=0) for spans in (self.queries, self.keys))
        self.masking = self.masking.check(len(self.queries), heads, *longest)
        self.count = heads * sum(
            q.length * k.length for q, k in zip(self.queries, self.keys, strict=True)
        )
        if self.pse:
            shapes = [(b, heads, q, keys) for b in (1, batch) for q in (1, queries)]
            unmodelled(
                "that is compressed or packed", pse=self.is_packed or self.pse.shape not in shapes
            )
        if self.sink:
            checks.require_shape("sink", self.sink, (heads,))
        is_whole = not self.dropout_mask or 8 * self.dropout_mask.elements >= self.count
        checks.require(is_whole, f"dropout_mask must have {self.count} bits")
        if self.pse or self.sink or self.keep_prob < 1:
            self.plan.note("Dropout, pse and sink are not timed.")

    def arranged(self, tensor: Tensor, name: str) -> Tensor:
        return seq.arranged(
            name, tensor, self.layout, self.heads if name == "query" else self.key_heads
        )

    def timed(self, tensor: Tensor, name: str) -> Tensor:
        dense, length = (
            self.arranged(contiguous(self.plan, tensor), name),
            self.size[1 + (name != "query")],
        )
        return seq.batch_of(self.plan, dense, self.size[0], length, self.is_packed)

    def inputs(self) -> list[Tensor]:
        return list(map(self.timed, self.given, ("query", "key", "value")))

    def laid_out(self, values: Array) -> Array:
        """[batch, head, position, feature] in the order of the layout."""
        order = {"SBH": (2, 0, 1, 3), "BNSD": (0, 1, 2, 3)}.get(self.layout, (0, 2, 1, 3))
        return values.transpose(order)

    def each_head(self, read: Read) -> Iterator[tuple[Any, ...]]:
        """Where its queries and its keys are; q, k and v; the softmax; and dropout's factors."""
        kept: Any = None
        if self.keep_prob < 1 and self.dropout_mask:
            kept = np.unpackbits(read(self.dropout_mask).reshape(-1), bitorder="little")
        elif self.keep_prob < 1:
            kept = _kept(*self.stream, self.count, self.keep_prob)
        group, pse, sink, done = self.heads // self.key.shape[1], read(self.pse), read(self.sink), 0
        for number, (rows, columns) in enumerate(zip(self.queries, self.keys, strict=True)):
            q, k, v = (
                read(rows.of(self.query)),
                read(columns.of(self.key)),
                read(columns.of(self.value)),
            )
            hidden = self.masking.hidden(read, number, rows.length, columns.length)
            for head in range(self.heads):
                scores = q[head] @ k[head // group].T
                scores = scores + pse[number % len(pse), head] if self.pse else scores
                parts = seq.softmax_parts(
                    scores * self.scale, hidden[head % len(hidden)], self.sink and sink[head]
                )
                factors: Any = 1
                if kept is not None:
                    factors = kept[done : done + scores.size].reshape(scores.shape) / np.float32(
                        self.keep_prob
                    )
                    done += scores.size
                places = (
                    (rows.batch, head, rows.place[2]),
                    (columns.batch, head // group, columns.place[2]),
                )
                yield *places, q[head], k[head // group], v[head // group], parts, factors

    def statistic(self, values: Array) -> Array:
        """Packed rows go sequence by sequence and then head by head, unless TND is asked for."""
        if self.softmax_layout:
            values = values.swapaxes(1, 2)
        elif self.is_packed:
            end = self.queries[-1].start + self.queries[-1].length
            spans = [*self.queries, Span(0, end, values.shape[2] - end)]
            values = np.concatenate([values[span.place].reshape(-1, 1) for span in spans])
        return values.repeat(_COPIES, -1)


@op_with_out("aclnnFlashAttentionScoreV4", npu="npu_fusion_attention")
def attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = UNLIMITED,
    next_tockens: int = UNLIMITED,
    inner_precise: int = 0,
    prefix: _Ints = (),
    actual_seq_qlen: _Ints = (),
    actual_seq_kvlen: _Ints = (),
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Tensor | None = None,
    dropout_mask: Tensor | None = None,
    seed: int = 0,
    offset: int = 0,
) -> Hosted:
    """Gives the output, each row's peak and sum, and an empty tensor."""
    checks.require(not padding_mask, "padding_mask must be left out")
    one_of("inner_precise", inner_precise, range(4))
    on = _Attention(
        plan,
        (query, key, value),
        head_num,
        input_layout,
        pse,
        Masking(atten_mask, sparse_mode, pre_tockens, next_tockens, prefix),
        scale,
        keep_prob,
        (actual_seq_qlen, actual_seq_kvlen),
        softmax_layout,
        sink,
        (seed, offset),
        dropout_mask,
    )
    rows, features = on.query.shape[:3], on.value.shape[3]
    out = plan.output(seq.shape_in(on.layout, (*rows, features)), query.dtype)
    shape = seq.shape_in("TND" if on.is_packed else "BNSD", (*rows, _COPIES))
    statistics = [plan.output(shape, dt.FLOAT32) for _ in range(2)]
    if on.size[0]:
        inputs = on.inputs()
        mask, diagonal = on.masking.timed(plan, inputs[0], on.size[2])
        plan.launch(
            "FlashAttentionScore", [*inputs, mask], [on.timed(out, "query")], diagonal=diagonal
        )

    def compute(read: Read) -> list[Any]:
        y, peaks, sums = (np.zeros((*rows, n), np.float32) for n in (features, 1, 1))
        for at, _, _, _, v, (weights, peaks[at], sums[at]), factors in on.each_head(read):
            y[at] = weights * factors @ v
        return [on.laid_out(y), on.statistic(peaks), on.statistic(sums), None]

    return hosted(plan, [out, *statistics, plan.output((0,), query.dtype)], compute)


@op_with_out("aclnnFlashAttentionScoreGradV4", npu="npu_fusion_attention_grad")
def attention_grad(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dy: Tensor,
    head_num: int,
    input_layout: str,
    *,
    pse: Tensor | None = None,
    padding_mask: Tensor | None = None,
    atten_mask: Tensor | None = None,
    softmax_max: Tensor | None = None,
    softmax_sum: Tensor | None = None,
    softmax_in: Tensor | None = None,
    attention_in: Tensor | None = None,
    scale_value: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = UNLIMITED,
    next_tockens: int = UNLIMITED,
    inner_precise: int = 0,
    seed: int = 0,
    offset: int = 0,
    numels: int = 0,
    prefix: _Ints = (),
    actual_seq_qlen: _Ints = (),
    actual_seq_kvlen: _Ints = (),
    sparse_mode: int = 0,
    gen_mask_parallel: bool = True,
    sync: bool = False,
    softmax_layout: str = "",
    sink: Tensor | None = None,
) -> Hosted:
    """Gives the gradients of the query, the key, the value, `pse` and `sink`.

    The weights come from the statistics given, which may be those of more keys than these.
    """
    checks.require(not padding_mask, "padding_mask must be left out")
    unmodelled(softmax_in=softmax_in and softmax_in.elements)
    on = _Attention(
        plan,
        (query, key, value),
        head_num,
        input_layout,
        pse,
        Masking(atten_mask, sparse_mode, pre_tockens, next_tockens, prefix),
        scale_value,
        keep_prob,
        (actual_seq_qlen, actual_seq_kvlen),
        softmax_layout,
        sink,
        (seed, offset),
        None,
    )
    rows = on.query.shape[:3]
    shape = seq.shape_in(on.layout, (*rows, on.value.shape[3]))
    checks.require_shape("dy", dy, shape)
    checks.require(
        attention_in and attention_in.shape == shape, "attention_in must be the forward output"
    )
    for name, statistic in (("softmax_max", softmax_max), ("softmax_sum", softmax_sum)):
        fits = statistic and statistic.elements == prod(rows) * _COPIES
        checks.require(fits, f"{name} must be as the forward call gave it")
    results = [plan.output(t.shape, t.dtype) for t in on.given]
    results += [plan.output(t.shape if t else (0,), (t or query).dtype) for t in (pse, sink)]
    if on.size[0]:
        inputs = on.inputs()
        causal = on.masking.timed(plan, inputs[0], on.size[2])[1] is not None
        plan.launch(
            "FlashAttentionScoreGrad", [*inputs, on.timed(dy, "query")], results[:3], causal=causal
        )

    def compute(read: Read) -> list[Any]:
        dq, dk, dv = (np.zeros(t.shape, np.float32) for t in (on.query, on.key, on.value))
        dpse, dsink = (np.zeros(t.shape, np.float32) for t in results[3:])
        upstream, y = (read(on.arranged(t or dy, "query")) for t in (dy, attention_in))
        peaks, sums = np.empty((2, prod(rows)), np.float32)
        order = on.statistic(np.arange(prod(rows)).reshape(*rows, 1)).reshape(-1)
        peaks[order], sums[order] = read(softmax_max).reshape(-1), read(softmax_sum).reshape(-1)
        peaks, sums = peaks.reshape(*rows, 1), sums.reshape(*rows, 1)
        for at, keyed, q, k, v, (weights, peak, total), factors in on.each_head(read):
            weights = weights * np.where(total == 0, 0, total / sums[at] * np.exp(peak - peaks[at]))
            mean = (upstream[at] * y[at]).sum(-1, keepdims=True)
            slopes = weights * (upstream[at] @ v.T * factors - mean) * scale_value
            dq[at] = slopes @ k
            dk[keyed] += slopes.T @ q
            dv[keyed] += (weights * factors).T @ upstream[at]
            if pse:
                dpse[at[0] % len(dpse), at[1]] += slopes if pse.shape[2] > 1 else slopes.sum(0)
            if sink:
                dsink[at[1]] -= (np.exp(read(sink)[at[1]] - peaks[at]) / sums[at] * mean).sum()
        return [*map(on.laid_out, (dq, dk, dv)), dpse, dsink]

    return hosted(plan, results, compute)
