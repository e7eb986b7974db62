"""The adapters of quantisation, rotary embedding, caches, expert routing and format casts."""

from npusim.base.dtypes import DType
from npusim.base.errors import require
from npusim.base.tensor import Tensor
from npusim.frontends.acl import enum_values as c
from npusim.frontends.acl.adapting import Changes, Outs, Stage, adapts, kept, option
from npusim.frontends.acl.descriptor_arguments import CODED
from npusim.frontends.acl.descriptors import DTYPES

_BLOCKED = {
    c.ACL_FORMAT_FRACTAL_NZ: "FRACTAL_NZ",
    c.ACL_FORMAT_FRACTAL_Z: "FRACTAL_Z",
    c.ACL_FRACTAL_Z_3D: "FRACTAL_Z_3D",
    c.ACL_FORMAT_NC1HWC0: "NC1HWC0",
    c.ACL_FORMAT_NDC1HWC0: "NDC1HWC0",
}


def _format(data_type: int) -> str:
    """An int32 holds eight int4."""
    names = {code: dtype.name for code, dtype in DTYPES.items()} | CODED | {c.ACL_INT32: "int4"}
    require(data_type in names, f"dstType is {data_type}, which npusim does not model")
    return names[data_type]


@adapts("DynamicBlockMxQuant DynamicBlockQuant DynamicMxQuant DynamicMxQuantWithDualAxis")
def _target_format(dst_type: int) -> Changes:
    return {"dst_type": _format(dst_type)}


@adapts("DynamicQuantV4 GroupedDynamicMxQuant")
def _format_and_groups(
    op: str, stage: Stage, x: Tensor, group_index: Tensor | None, dst_type: int
) -> Changes:
    rows = x.shape[:1] if "Mx" in op else ()
    return {"dst_type": _format(dst_type), "group_index": stage.groups(group_index, *rows)}


@adapts("AddRmsNormDynamicMxQuant RmsNormDynamicMxQuant")
def _format_and_factors(dst_type: int, output_rstd: bool, out: Outs) -> Changes:
    return {"dst_type": _format(dst_type), "out": kept(out, *[True] * (len(out) - 1), output_rstd)}


@adapts("AddRmsNormDynamicQuantV2")
def _two_quantisations(
    smooth_scale2: Tensor | None, output_mask: list[bool] | None, out: Outs, out_dtype: str | None
) -> Changes:
    wanted = output_mask or [True, bool(smooth_scale2)]
    require(len(wanted) == 2, "outputMask must have 2 entries")
    out = kept(out, *wanted, True, *wanted)
    name = next((y.dtype.name for y in out[:2] if y), "int8")
    return {"out": out, "y_dtype": out_dtype or name.replace("int32", "int4")}


@adapts("AddRmsNormDynamicQuant")
def _second_scale(
    op: str, smooth_scale: Tensor | None, smooth_scale2: Tensor | None, out: Outs
) -> Changes:
    """Only the op of the later version quantises twice."""
    if smooth_scale2:
        return {"op": f"{op}V2", "smooth_scale1": smooth_scale, "out": kept(out, *[True] * 5)}
    return {"out": [out[0], *out[2:4]]}


@adapts("AddRmsNormQuant")
def _two_scales(scales2: Tensor | None, out: list[Tensor], out_dtype: str | None) -> Changes:
    return {"out": kept([*out], True, scales2, True), "dst_type": out_dtype or out[0].dtype.name}


@adapts("Quantize")
def _dtype_by_name(dtype: DType) -> Changes:
    return {"dtype": dtype.name}


@adapts("DropoutGenMask")
def _no_operand(out: Tensor) -> Changes:
    """The op takes a tensor only to know its device."""
    return {"self": out.view((0,))}


@adapts("ApplyRotaryPosEmb")
def _layout(layout: int) -> Changes:
    return {"layout": option("layout", layout, "BSND", "SBND", "BNSD", "TND", first=1)}


@adapts("RopeWithSinCosCache")
def _style(is_neox_style: bool) -> Changes:
    return {"rotary_mode": "half" if is_neox_style else "interleave"}


@adapts("KvRmsNormRopeCache")
def _parts(is_output_kv: bool, out: Outs) -> Changes:
    return {"out": kept(out, is_output_kv, is_output_kv)}


@adapts("ScatterPaKvCache")
def _plain_scatter(scatter_mode: str | None) -> Changes:
    cause = "npusim models this function only where scatterModeOptional is None"
    require(scatter_mode in (None, "", "None"), cause)
    return {}


@adapts("AttentionUpdate")
def _merged_sums(update_type: int, out: Outs) -> Changes:
    return {"out": kept(out, True, update_type)}


@adapts("MoeGatingTopK")
def _every_weight(out_flag: bool, out: Outs) -> Changes:
    return {"out": kept(out, True, True, out_flag)}


@adapts("MoeInitRoutingV3")
def _counts_and_scales(
    scale: Tensor | None, expert_tokens_num_flag: bool, quant_mode: int, out: Outs
) -> Changes:
    has_scales = quant_mode == 1 or (quant_mode == -1 and scale)
    return {"out": kept(out, True, True, expert_tokens_num_flag, has_scales)}


@adapts("MoeTokenUnpermuteGrad")
def _permuted_rows(permuted_tokens: Tensor | None, probs: Tensor | None, out: Outs) -> Changes:
    rows = out[0].shape[0] if out[0] and out[0].ndim else 0
    tokens = probs and permuted_tokens
    return {"rows": rows, "permuted_tokens": tokens, "out": kept(out, True, probs)}


@adapts("MoeDistributeCombineV2 MoeDistributeDispatchV2")
def _experts_of_a_token(expert_ids: Tensor, tp_world_size: int) -> Changes:
    require(expert_ids.ndim == 2, "expertIds must be a matrix")
    require(tp_world_size < 2, "npusim models this function only where tpWorldSize is 0 or 1")
    return {"top_k": expert_ids.shape[1]}


@adapts("NpuFormatCast")
def _plain_side(src: Tensor, dst: Tensor, src_format: int, dst_format: int) -> Changes:
    to_blocked = dst_format in _BLOCKED
    cause = f"npusim models a cast between a plain format and one of {', '.join(_BLOCKED.values())}"
    require(to_blocked != (src_format in _BLOCKED), cause)
    plain, blocked = (src, dst_format) if to_blocked else (dst, src_format)
    return {"plain": plain, "format": _BLOCKED[blocked], "to_blocked": to_blocked}
