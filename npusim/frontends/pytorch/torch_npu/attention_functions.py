"""The vendor's many functions for attention, each of which calls one of two ops."""

from collections.abc import Callable
from inspect import signature
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from npusim.frontends.capturing import recorded
from npusim.frontends.pytorch import randomness
from npusim.frontends.pytorch.torch_npu.fused_functions import declared_function, without_unmodelled
from npusim.frontends.pytorch.torch_npu.launching import launch
from npusim.ops.registry import find_op

_INFERENCE = "aclnnFusedInferAttentionScoreV4"
_train, _train_grad, _infer = (
    declared_function(find_op(name))
    for name in ("aclnnFlashAttentionScoreV4", "aclnnFlashAttentionScoreGradV4", _INFERENCE)
)
_V2_NAMES = {
    **{"actual_seq_qlen": "actual_seq_lengths", "actual_seq_kvlen": "actual_seq_lengths_kv"},
    **{"num_query_heads": "num_heads", "softmax_scale": "scale"},
    **{
        f"dequant_{term}_{of}": f"{of}_antiquant_{term}"
        for term in ("scale", "offset")
        for of in ("key", "value")
    },
    "return_softmax_lse": "softmax_lse_flag",
}
_V2_UNMODELLED = """
    dequant_scale_query dequant_scale_key_rope quant_scale_out quant_offset_out quant_scale_p
    query_quant_mode key_quant_mode value_quant_mode query_dtype key_dtype value_dtype
    query_rope_dtype key_rope_dtype key_shared_prefix_dtype value_shared_prefix_dtype
    dequant_scale_query_dtype dequant_scale_key_dtype dequant_scale_value_dtype
    dequant_scale_key_rope_dtype out_dtype
"""


def _next_stream() -> tuple[int, int]:
    """The device's seed, and an offset that is 0 for the first draw after seeding."""
    seed = randomness.generator.initial_seed()
    first, now = (
        int(torch.randint(2**62, (), generator=generator, device="cpu"))
        for generator in (torch.Generator("cpu").manual_seed(seed), randomness.generator)
    )
    return seed % 2**63, first ^ now


def _next_stream_pinned() -> list[Tensor]:
    """As tensors that each replay of a graph fills anew."""
    _draw_into(tensors := [torch.tensor([0], device="cpu").pin_memory() for _ in range(2)])
    return tensors


@recorded
def _draw_into(tensors: list[Tensor]) -> None:
    for tensor, number in zip(tensors, _next_stream(), strict=True):
        tensor.numpy()[0] = number


def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    *rest: Any,
    atten_mask: Tensor | None = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    **options: Any,
) -> tuple[Any, ...]:
    """The output, the rows' peaks and sums, an empty tensor, and dropout's seed, offset, size."""
    draw = options.pop("draw", _next_stream)
    placed = signature(_train).bind(query, key, value, head_num, input_layout, *rest, **options)
    given: dict[str, Any] = {"atten_mask": atten_mask, "scale": scale, "keep_prob": keep_prob}
    given |= placed.arguments
    drops = given["keep_prob"] < 1
    if drops and not given.get("seed") and given.get("dropout_mask") is None:
        given["seed"], given["offset"] = draw()
    results, layout = _train(**given), input_layout.upper()
    if layout == "TND":
        ends = (torch.as_tensor(given[f"actual_seq_{n}len"], device="cpu") for n in ("q", "kv"))
        queries, keys = (torch.diff(e, prepend=e.new_zeros(1)).clamp(min=0) for e in ends)
        scores = head_num * int(queries @ keys)
    else:
        scores = results[1].shape[:3].numel() * key.shape[layout.index("S")]
    return *results, given.get("seed", 0), given.get("offset", 0), scores * drops


def npu_fusion_attention_v3(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """As `npu_fusion_attention`, with the seed and the offset as tensors on the host."""
    results = npu_fusion_attention(*args, draw=_next_stream_pinned, **kwargs)
    return *results[:4], *(torch.as_tensor(n, device="cpu").view(1) for n in results[4:6])


def npu_fusion_attention_grad_v3(
    *args: Any, seed: Any = None, offset: Any = None, **kwargs: Any
) -> Any:
    return _train_grad(*args, seed=seed, offset=offset, **kwargs)


def npu_fused_infer_attention_score(
    *args: Any, workspace: Tensor | None = None, **kwargs: Any
) -> Any:
    """The output and `softmax_lse`. The op takes its workspace itself, so any given is spare."""
    return _infer(*args, **kwargs)


npu_fused_infer_attention_score.__signature__ = _infer.__signature__  # type: ignore[attr-defined]


def npu_fused_infer_attention_score_v2(
    query: Tensor, key: Tensor, value: Tensor, **kwargs: Any
) -> Any:
    given = without_unmodelled(
        "npu_fused_infer_attention_score_v2", kwargs, dict.fromkeys(_V2_UNMODELLED.split())
    )
    renamed = {_V2_NAMES.get(name, name): argument for name, argument in given.items()}
    return npu_fused_infer_attention_score(query, key, value, **renamed)


for _function in (npu_fused_infer_attention_score, npu_fused_infer_attention_score_v2):
    vars(_function)["out"] = _function


def npu_prompt_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    scale_value: float = 1.0,
    next_tokens: int = 0,
    **kwargs: Any,
) -> Tensor:
    lacking = dict.fromkeys(("padding_mask", "deq_scale1", "deq_scale2"))
    given = without_unmodelled("npu_prompt_flash_attention", kwargs, lacking)
    result: Tensor = _infer(query, key, value, scale=scale_value, next_tokens=next_tokens, **given)[
        0
    ]
    return result


def npu_incre_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    actual_seq_lengths: Any = None,
    scale_value: float = 1.0,
    **kwargs: Any,
) -> Tensor:
    """One query of each sequence, so the lengths are those of the keys."""
    lacking = dict.fromkeys(("padding_mask",))
    given = without_unmodelled("npu_incre_flash_attention", kwargs, lacking)
    given |= {"actual_seq_lengths_kv": actual_seq_lengths, "scale": scale_value}
    result: Tensor = _infer(query, key, value, **given)[0]
    return result


def _npu_paged_attention(
    query: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    block_table: Tensor,
    context_lens: Tensor,
    out: Tensor,
    *,
    workspace: Tensor | None = None,
) -> None:
    """One query of each sequence, over caches of [page, position, head, feature]."""
    launch(
        _INFERENCE,
        query,
        key_cache.flatten(2),
        value_cache.flatten(2),
        input_layout="TND",
        actual_seq_lengths=list(range(1, len(query) + 1)),
        actual_seq_lengths_kv=context_lens,
        block_table=block_table,
        block_size=key_cache.shape[1],
        num_heads=num_heads,
        num_key_value_heads=num_kv_heads,
        scale=float(scale_value),
        out=[out],
    )


def _npu_flash_attention_unpad(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_len: Tensor,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Tensor,
) -> None:
    """Sequences that lie end to end, without a mask."""
    ends, heads = list(accumulate(seq_len.tolist())), (num_heads, num_kv_heads, num_kv_heads)
    inputs = (t.reshape(len(t), n, -1) for t, n in zip((query, key, value), heads, strict=True))
    launch(
        _INFERENCE,
        *inputs,
        input_layout="TND",
        actual_seq_lengths=ends,
        actual_seq_lengths_kv=ends,
        num_heads=num_heads,
        num_key_value_heads=num_kv_heads,
        scale=float(scale_value),
        out=[out],
    )


def _npu_flash_attention_unpad_v2(*args: Any, kernel_type: int | None = 0, **kwargs: Any) -> None:
    """Type 2 is a faster exponential on the chip, and is timed here as the usual one."""
    if kernel_type not in (None, 0, 2):
        raise RuntimeError(f"kernel_type is {kernel_type}; use 0 or 2")
    _npu_flash_attention_unpad(*args, **kwargs)


def _no_workspace(query: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The op takes its workspace itself during the call, so a caller has none to keep for it."""
    return query.new_empty(0, dtype=torch.uint8)


_npu_paged_attention_get_workspace: Callable[..., Tensor] = _no_workspace
_npu_fused_infer_attention_score_get_max_workspace = _no_workspace
_npu_fused_infer_attention_score_v2_get_max_workspace = _no_workspace
