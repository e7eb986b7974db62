"""The adapters of matmuls and of attention."""

from itertools import accumulate

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.frontends.acl.adapting import Changes, Stage, adapts


@adapts("QuantMatmul")
def _one_scale(stage: Stage, deq_scale: float, out: Tensor) -> Changes:
    return {"scale": stage.scratch((1,), dt.FLOAT32, deq_scale), "dtype": out.dtype}


@adapts("QuantMatmulV3 QuantMatmulV4")
def _transposes(
    x1: Tensor, x2: Tensor, transpose_x1: bool, transpose_x2: bool, out: Tensor
) -> Changes:
    x1, x2 = (
        x.permute(*range(x.ndim - 2), -1, -2) if is_transposed and x.ndim > 1 else x
        for x, is_transposed in ((x1, transpose_x1), (x2, transpose_x2))
    )
    return {"x1": x1, "x2": x2, "dtype": out.dtype}


@adapts("GroupedMatmul")
def _groups(
    stage: Stage,
    xs: list[Tensor],
    weights: list[Tensor],
    biases: list[Tensor] | None,
    group_list: list[int] | None,
) -> Changes:
    """The op takes its groups side by side, so it is timed on stand-ins that lie so."""
    cause = "npusim models groups of matrices only, whose weights have one shape"
    require(xs and {t.ndim for t in (*xs, *weights)} == {2}, cause)
    require(len({weight.shape for weight in weights}) == 1, cause)
    ends = list(accumulate(x.shape[0] for x in xs))
    return {
        "x": stage.scratch((ends[-1], xs[0].shape[1]), xs[0].dtype),
        "weight": stage.scratch((len(weights), *weights[0].shape), weights[0].dtype),
        "bias": stage.scratch((len(biases), *biases[0].shape), biases[0].dtype) if biases else None,
        "group_list": group_list if len(xs) == 1 and group_list else ends,
    }


def _by_head(layout: str, heads: int, query: Tensor, **others: Tensor) -> Changes:
    """Each as [batch, head, position, feature]. With H, a head has as many features as a query."""
    layouts = ("BNSD", "BSND", "BSH", "SBH")
    require(layout in layouts, f"inputLayout is '{layout}'; npusim models {', '.join(layouts)}")
    views = {}
    for name, t in {"query": query, **others}.items():
        require(t.ndim == len(layout), f"{name} has {t.ndim} dimensions, but is laid out {layout}")
        if "H" in layout:
            depth = query.shape[2] // heads if heads > 0 else 0
            cause = f"the last dimension of {name} cannot be cut into heads, {heads} for the query"
            require(depth and not t.shape[2] % depth, cause)
            strides = (*t.strides[:2], depth * t.strides[2], t.strides[2])
            t = t.view((*t.shape[:2], t.shape[2] // depth, depth), strides)
        views[name] = t.permute(*map(layout.replace("H", "ND").index, "BNSD"))
    require(views["query"].shape[1] == heads, f"the query does not have {heads} heads")
    return views


def _is_causal(atten_mask: Tensor | None, sparse_mode: int) -> bool:
    """Modes 2 and 3 are the triangles at the top left and at the bottom right."""
    require(0 <= sparse_mode <= 3, f"sparseMode is {sparse_mode}; npusim models 0 to 3")
    return bool(atten_mask) and sparse_mode >= 2


@adapts("FlashAttentionScore")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    atten_mask: Tensor | None,
    head_num: int,
    input_layout: str,
    sparse_mode: int,
) -> Changes:
    causal = _is_causal(atten_mask, sparse_mode)
    mask = atten_mask._replace(dtype=dt.BOOL) if atten_mask and not causal else None
    views = _by_head(input_layout, head_num, query, key=key, value=value, out=out)
    return {**views, "causal": causal, "mask": mask}


@adapts("FlashAttentionScoreGrad")
def _attention_gradients(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    upstream: Tensor,
    gradients: list[Tensor],
    atten_mask: Tensor | None,
    head_num: int,
    input_layout: str,
    sparse_mode: int,
) -> Changes:
    dq, dk, dv = gradients
    others = {"key": key, "value": value, "upstream": upstream, "dq": dq, "dk": dk, "dv": dv}
    views = _by_head(input_layout, head_num, query, **others)
    return {**views, "causal": _is_causal(atten_mask, sparse_mode)}


@adapts("FusedInferAttentionScore")
def _attention_over_a_cache(
    query: Tensor,
    key: list[Tensor],
    value: list[Tensor],
    out: Tensor,
    atten_mask: Tensor | None,
    actual_seq_lengths: list[int] | None,
    actual_seq_lengths_kv: list[int] | None,
    head_num: int,
    input_layout: str,
    sparse_mode: int,
) -> Changes:
    require(len(key) == len(value) == 1, "npusim models lists of one key and one value")
    require(key[0].dtype is query.dtype, "npusim models a cache of the query's dtype")
    views = _by_head(input_layout, head_num, query, key=key[0], value=value[0], out=out)
    for name, lengths in (("query", actual_seq_lengths), ("key", actual_seq_lengths_kv)):
        cause = f"npusim models actual lengths that are the whole of the {name}"
        require(set(lengths or ()) <= {views[name].shape[2]}, cause)
    changes = {**views, "causal": _is_causal(atten_mask, sparse_mode)}
    # The kernel has the one mask of mode 3.
    return changes if atten_mask and sparse_mode != 3 else {**changes, "host_values": None}
