"""Fused attention for inference: padded, packed or paged, and the merging of its parts."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array
from npusim.base.tensor import Tensor, ceil_div, round_up
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused import sequences as seq
from npusim.ops.fused.hosted import (
    Hosted,
    Read,
    hosted,
    one_of,
    require_within,
    same_dtype,
    softmax,
    timed_as,
    unmodelled,
)
from npusim.ops.fused.sequences import UNLIMITED, Masking, Span
from npusim.ops.movement import contiguous
from npusim.ops.outputs import op_with_out
from npusim.ops.registry import op

_LAYOUTS = (
    *("BSH", "BSND", "BNSD", "TND", "NTD", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD"),
    *("BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD", "NTD_TND"),
)
_Ints = Sequence[int]
_LATENT = 512


def _pages(name: str, cache: Tensor, heads: int, size: int) -> Tensor:
    """As [page, head, position, ...]. A 5-D cache keeps its features in two axes."""
    if cache.ndim == 5:
        pages = cache.permute(0, 1, 3, 2, 4)
    else:
        layout = (
            "BSH" if cache.ndim == 3 else "BNSD" if cache.shape[1:3] == (heads, size) else "BSND"
        )
        pages = seq.arranged(name, cache, layout, heads)
    cause = f"{name} has shape {list(cache.shape)}, not pages of {size} tokens and {heads} heads"
    checks.require(pages.shape[1:3] == (heads, size) and pages.elements, cause)
    return pages


def _end_to_end(pages: Tensor) -> Tensor:
    """Stands for the pages in use: one packed sequence over the cache's bytes."""
    (count, heads, size, *_), width = pages.shape, prod(pages.shape[3:])
    if pages.strides[1] > pages.strides[2]:
        return pages.view((1, heads, count * size, width))
    return pages.view((1, count * size, heads, width)).permute(0, 2, 1, 3)


def _widened(plan: Plan, tensor: Tensor, extra: int) -> Tensor:
    """Rows start on a line, as those of the two separate tensors do."""
    features = tensor.shape[3] + extra
    pitch = round_up(features, max(1, plan.product.transfers.line_bytes // tensor.dtype.size_bytes))
    return plan.temporary((*tensor.shape[:3], pitch), tensor.dtype).narrow(3, 0, features)


@op("aclnnFusedInferAttentionScoreV4", npu="npu_fused_infer_attention_score")
def attention(
    plan: Plan,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    pse_shift: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_lengths: _Ints = (),
    actual_seq_lengths_kv: _Ints = (),
    key_antiquant_scale: Tensor | None = None,
    key_antiquant_offset: Tensor | None = None,
    value_antiquant_scale: Tensor | None = None,
    value_antiquant_offset: Tensor | None = None,
    block_table: Tensor | None = None,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    learnable_sink: Tensor | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    pre_tokens: int = UNLIMITED,
    next_tokens: int = UNLIMITED,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    softmax_lse_flag: bool = False,
    out: Sequence[Tensor] = (),
) -> Hosted:
    """Gives the output, and the logarithm of each row's sum. With a table, keys lie in pages."""
    one_of("input_layout", input_layout, _LAYOUTS)
    one_of("sparse_mode", sparse_mode, range(5))
    one_of("inner_precise", inner_precise, range(4))
    layout, out_layout = input_layout.split("_")[0], input_layout.split("_")[-1]
    key_heads, is_packed = num_key_value_heads or num_heads, "T" in layout
    checks.require(
        bool(query_rope) == bool(key_rope), "give both query_rope and key_rope, or neither"
    )
    is_narrow = key.dtype.size_bytes == 1
    same_dtype(
        query=query, query_rope=query_rope, key_rope=key_rope, key=None if is_narrow else key
    )
    same_dtype(key=key, value=value)
    is_scaled = is_narrow == bool(key_antiquant_scale) == bool(value_antiquant_scale)
    checks.require(
        is_scaled, "give key_antiquant_scale and value_antiquant_scale just for an 8-bit cache"
    )

    def cached(name: str, tensor: Tensor) -> Tensor:
        if block_table:
            return _pages(name, tensor, key_heads, block_size)
        return seq.arranged(name, tensor, layout, key_heads)

    q_parts = [seq.arranged("query", t, layout, num_heads) for t in (query, query_rope) if t]
    k_parts, v = [cached("key", t) for t in (key, key_rope) if t], cached("value", value)
    (batch, heads, tokens, _), width = q_parts[0].shape, prod(v.shape[3:])
    checks.require(heads == num_heads, f"num_heads is {num_heads}, but query has {heads} heads")
    cause = f"the keys must have num_key_value_heads ({key_heads}) heads, which must divide {heads}"
    checks.require(v.shape[1] == key_heads > 0 and heads % key_heads == 0, cause)
    for q, k in zip(q_parts, k_parts, strict=True):
        fits = (*q.shape[:3], *k.shape[:3], q.shape[3]) == (
            batch,
            heads,
            tokens,
            *v.shape[:3],
            prod(k.shape[3:]),
        )
        checks.require(
            fits and (block_table or batch == k.shape[0]), "query, key and value do not fit"
        )
    if is_packed:
        queries = seq.packed_spans("actual_seq_lengths", actual_seq_lengths, tokens)
    else:
        queries = seq.padded_spans("actual_seq_lengths", actual_seq_lengths, batch, tokens)
    if block_table:
        checks.require(actual_seq_lengths_kv, "block_table needs actual_seq_lengths_kv")
        checks.require(
            block_table.shape[0] >= len(queries), "block_table needs a row for each sequence"
        )
    if is_packed and not block_table:
        keys = seq.packed_spans("actual_seq_lengths_kv", actual_seq_lengths_kv, v.shape[2])
    else:
        room = block_table.shape[1] * block_size if block_table else v.shape[2]
        keys = seq.padded_spans("actual_seq_lengths_kv", actual_seq_lengths_kv, len(queries), room)
    count, length, context = seq.equal_batch(plan, queries, keys, is_packed)
    longest = [max((span.length for span in spans), default=0) for spans in (queries, keys)]
    masking = Masking(atten_mask, sparse_mode, pre_tokens, next_tokens)
    if tokens == 1 and not (is_packed or query_rope):
        # A single query has no band, and any mask is read as it is.
        masking = Masking(atten_mask if sparse_mode < 2 else None, 1, 0, 0)
    masking = masking.check(len(queries), heads, *longest)
    if pse_shift:
        lengths = zip(pse_shift.shape[2:], longest, strict=True)
        fits = pse_shift.shape[:2] in ((1, heads), (batch, heads)) and all(
            a >= b for a, b in lengths
        )
        checks.require(fits, "pse_shift does not fit the scores")
    if learnable_sink:
        checks.require_shape("learnable_sink", learnable_sink, (heads,))
    terms = (
        (key_antiquant_scale, key_antiquant_offset),
        (value_antiquant_scale, value_antiquant_offset),
    )
    for (factor, shift), features in zip(terms, (q_parts[0].shape[3], width), strict=True):
        sizes = {t.elements for t in (factor, shift) if t} - {1, key_heads * features}
        unmodelled("other than by tensor or by channel", antiquant_scale=sizes)

    sums = seq.shape_in("TND" if is_packed else "BNSD", (batch, heads, tokens, 1))
    shapes = (
        seq.shape_in(out_layout, (batch, heads, tokens, width)),
        sums if softmax_lse_flag else (1,),
    )
    results = [*out, *map(plan.output, shapes[len(out) :], (query.dtype, dt.FLOAT32)[len(out) :])]
    checks.require(len(results) == 2, "out must be the output and softmax_lse")
    for result, shape in zip(results[: 1 + softmax_lse_flag], shapes, strict=False):
        checks.require(result.elements == prod(shape), f"out must have the shape {list(shape)}")
    same_dtype(query=query, out=results[0])
    if count:
        dense = seq.arranged("query", contiguous(plan, query), layout, heads)
        y = seq.arranged("out", results[0].view(shapes[0]), out_layout, heads)
        q, y = (seq.batch_of(plan, t, count, length, is_packed) for t in (dense, y))
        stores = (
            _end_to_end(cached("key", t)) if block_table else cached("key", contiguous(plan, t))
            for t in (key, value)
        )
        k, w = (
            seq.batch_of(plan, t, count, context, is_packed or bool(block_table)) for t in stores
        )
        if query_rope:
            plan.note("The rope parts are timed as further features of the query and the key.")
            q, k = (_widened(plan, t, q_parts[1].shape[3]) for t in (q, k))
            w = k.narrow(3, 0, width) if block_table and width == _LATENT else w
        if pse_shift or learnable_sink or is_narrow:
            plan.note("Applying pse_shift, a sink or the scales of an 8-bit cache is not timed.")
        mask, diagonal = masking.timed(plan, q, context)
        plan.launch("FusedInferAttentionScore", [q, k, w, mask], [y], diagonal=diagonal)

    def fetch(read: Read, cache: Tensor, span: Span, factor: Any = None, shift: Any = None) -> Any:
        if block_table:
            used = read(block_table)[span.batch, : ceil_div(span.length, block_size)]
            require_within("block_table", used, cache.shape[0])
            pages = np.concatenate([read(cache.select(0, int(page))) for page in used], 1)
            values = pages.reshape(*pages.shape[:2], -1)[:, : span.length]
        else:
            values = read(span.of(cache))
        for term, apply in ((shift, np.add), (factor, np.multiply)):
            if term:
                values = apply(
                    values, read(term).reshape((key_heads, 1, -1) if term.elements > 1 else 1)
                )
        return values

    def compute(read: Read) -> list[Any]:
        y, lse = (
            np.zeros((batch, heads, tokens, width), np.float32),
            np.full((batch, heads, tokens, 1), np.inf),
        )
        pse, sink, group = read(pse_shift), read(learnable_sink), heads // key_heads
        for number, (rows, columns) in enumerate(zip(queries, keys, strict=True)):
            if not rows.length * columns.length:
                continue
            q = np.concatenate([read(rows.of(part)) for part in q_parts], -1)
            ropes = [fetch(read, part, columns) for part in k_parts[1:]]
            k = np.concatenate([fetch(read, k_parts[0], columns, *terms[0]), *ropes], -1)
            w, hidden = (
                fetch(read, v, columns, *terms[1]),
                masking.hidden(read, number, rows.length, columns.length),
            )
            for head in range(heads):
                scores = q[head] @ k[head // group].T * scale
                if pse_shift:
                    scores += pse[number % len(pse), head, : rows.length, : columns.length]
                weights, peak, total = seq.softmax_parts(
                    scores, hidden[head % len(hidden)], learnable_sink and sink[head]
                )
                y[rows.place][head] = weights @ w[head // group]
                lse[rows.place][head] = np.where(total == 0, np.inf, peak + np.log(total))
        order = ("B" * is_packed + out_layout).replace("T", "S").replace("H", "ND")
        lse = lse.swapaxes(1, 2) if is_packed else lse
        return [y.transpose(*map("BNSD".index, order)), lse if softmax_lse_flag else 0]

    return hosted(plan, results, compute)


@op_with_out("aclnnAttentionUpdate", npu="npu_attention_update")
def merge_parts(
    plan: Plan, lse: Sequence[Tensor], local_out: Sequence[Tensor], update_type: int
) -> Hosted:
    """Merges attention over parts of the keys. With `update_type` 1 it also merges `lse`."""
    one_of("update_type", update_type, (0, 1))
    checks.require(
        0 < len(lse) == len(local_out) <= 16, "lse and local_out must list 1 to 16 parts"
    )
    first = local_out[0]
    for sums, part in zip(lse, local_out, strict=True):
        checks.require_shape("lse", sums, first.shape[:1])
        checks.require_shape("local_out", part, first.shape)
    results = (
        plan.output(first.shape, first.dtype),
        plan.output((first.shape[0] * update_type,), dt.FLOAT32),
    )
    plan.launch("Generic", [*lse, *local_out], results, label="AttentionUpdate")
    timed_as(plan, "one pass over its operands")

    def compute(read: Read) -> list[Array]:
        # A part that saw no key says so with infinity.
        sums = np.nan_to_num(
            np.stack(list(map(read, lse)), -1), nan=np.nan, posinf=-np.inf, neginf=-np.inf
        )
        parts = np.stack(list(map(read, local_out)), -1)
        return [
            (parts * np.nan_to_num(softmax(sums))[:, None]).sum(-1),
            np.logaddexp.reduce(sums, -1),
        ]

    return hosted(plan, results, compute)
