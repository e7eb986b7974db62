"""The adapters of matmuls and of attention."""

from itertools import accumulate

from npusim.base import dtypes as dt
from npusim.base.errors import require
from npusim.base.tensor import Scalar, Tensor
from npusim.frontends.acl.adapting import Changes, Outs, Stage, adapts, kept


@adapts("Addmm Addmv Baddbmm")
def _factors(alpha: Scalar, beta: Scalar) -> Changes:
    return {"alpha": alpha.value, "beta": beta.value}


def _turned(x: Tensor, is_transposed: bool, trailing: int = 0) -> Tensor:
    """With the two axes before the `trailing` ones swapped."""
    end = x.ndim - trailing
    if not is_transposed or end < 2:
        return x
    return x.permute(*range(end - 2), end - 1, end - 2, *range(end, x.ndim))


@adapts("QuantMatmul")
def _one_scale(stage: Stage, deq_scale: float, out: Tensor) -> Changes:
    return {"scale": stage.scratch((1,), dt.FLOAT32, deq_scale), "dtype": out.dtype}


@adapts("QuantMatmulV3 QuantMatmulV4")
def _transposes(
    x1: Tensor, x2: Tensor, transpose_x1: bool, transpose_x2: bool, out: Tensor
) -> Changes:
    return {"x1": _turned(x1, transpose_x1), "x2": _turned(x2, transpose_x2), "dtype": out.dtype}


@adapts("QuantMatmulV5")
def _scales_by_block(
    x1: Tensor,
    x2: Tensor,
    pertoken_scale: Tensor | None,
    scale: Tensor,
    x2_offset: Tensor | None,
    y_offset: Tensor | None,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
    out: Tensor,
) -> Changes:
    """A scale is transposed with its matrix, unless that is int4. Those of MX end in a pair."""
    is_int4 = x2.dtype is dt.INT32
    is_a8w4 = is_int4 and x1.dtype is dt.INT8
    cause = "npusim models yOffset just for int8 times int4, and x2Offset for the rest"
    require(not (x2_offset if is_a8w4 else y_offset), cause)
    pair = int(scale.dtype is dt.UINT8)
    return {
        **_transposes(x1, x2, transpose_x1, transpose_x2, out),
        "pertoken_scale": pertoken_scale and _turned(pertoken_scale, transpose_x1, pair),
        "scale": _turned(scale, transpose_x2 and not is_int4, pair),
        "offset": x2_offset or y_offset,
        "group_sizes": [group_size >> shift & 0xFFFF for shift in (32, 16, 0)],
        "output_dtype": out.dtype.name,
    }


@adapts("GroupedMatmulV5")
def _listed_groups(
    stage: Stage,
    x: list[Tensor],
    group_list: Tensor | None,
    group_type: int,
    group_list_type: int,
    out: list[Tensor],
) -> Changes:
    require(x and out, "x and out must not be empty lists")
    depth = x[0].shape[-1] if group_type == 2 and x[0].ndim else 0
    listed = stage.groups(group_list, depth, group_list_type)
    return {"group_list": listed, "output_dtype": out[0].dtype.name}


@adapts("GroupedMatmulSwigluQuantV2")
def _groups_of_tokens(stage: Stage, group_list: Tensor) -> Changes:
    return {"group_list": stage.groups(group_list)}


@adapts("GroupedMatmulAdd")
def _groups_of_rows(stage: Stage, x: Tensor, group_list: Tensor) -> Changes:
    return {"group_list": stage.groups(group_list, *x.shape[:1])}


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


@adapts("FusedInferAttentionScoreV4")
def _one_cache(
    key: list[Tensor], value: list[Tensor], softmax_lse_flag: bool, out: Outs
) -> Changes:
    require(len(key) == len(value) == 1, "npusim models lists of one key and one value")
    wanted = [each for each in kept(out, True, softmax_lse_flag) if each]
    return {"key": key[0], "value": value[0], "out": wanted}


@adapts("FlashAttentionScoreV4 FlashAttentionScoreGradV4")
def _attention_for_training(
    op: str,
    pse: Tensor | None,
    sink: Tensor | None,
    pse_type: int,
    starts: list[list[int] | None],
    softmax_layout: str | None,
    out: Outs,
) -> Changes:
    require(pse_type == 1 or not pse, "npusim models a shift only where pseType is 1")
    cause = "npusim models this function only where qStartIdx and kvStartIdx are 0"
    require(not any(any(each or ()) for each in starts), cause)
    return {
        "softmax_layout": "TND" if softmax_layout == "same_as_input" else softmax_layout,
        "out": [*out[:3], pse and out[3], sink and out[4]]
        if "Grad" in op
        else [out[3], *out[:2], None],
    }
