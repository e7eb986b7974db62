"""The `npu_*` functions that are just their op, whose parameters are the vendor's."""

from collections.abc import Callable
from inspect import Parameter
from typing import Any

from npusim.frontends.pytorch.torch_npu.gradients import differentiable
from npusim.frontends.pytorch.torch_npu.launching import launch
from npusim.ops.registry import Op

_COMPRESSION = dict.fromkeys(("compress_lens", "compress_seq_offsets", "seq_lens"))
# The vendor's parameters that an op lacks, each with the default that a call must leave it at.
_UNMODELLED: dict[str, dict[str, Any]] = {
    "npu_dynamic_mx_quant": {"max_low_bound": 0.0},
    "npu_dynamic_quant": {"dst_type_max": 0.0},
    "npu_dynamic_block_quant": {"dst_type_max": 0.0},
    "npu_quant_matmul": {"y_scale": None},
    "npu_grouped_matmul": dict.fromkeys(
        ("offset", "activation_input", "activation_quant_scale", "activation_quant_offset")
    ),
    "npu_grouped_matmul_swiglu_quant_v2": {
        **dict.fromkeys(("bias", "tuning_config", "x_dtype", "weight_dtype")),
        **{"weight_scale_dtype": None, "x_scale_dtype": None, "quant_mode": 0},
    },
    "npu_fused_infer_attention_score": {
        **dict.fromkeys(("dequant_scale1", "quant_scale1", "dequant_scale2", "quant_scale2")),
        **dict.fromkeys(("quant_offset2", "antiquant_scale", "antiquant_offset")),
        **dict.fromkeys(("query_padding_size", "kv_padding_size", "key_rope_antiquant_scale")),
        **dict.fromkeys(("key_shared_prefix", "value_shared_prefix", "actual_shared_prefix_len")),
        **dict.fromkeys(("antiquant_mode", "key_antiquant_mode", "value_antiquant_mode"), 0),
    },
    "npu_scatter_pa_kv_cache": _COMPRESSION,
    "npu_scatter_pa_cache": _COMPRESSION,
    "npu_kv_rmsnorm_rope_cache": {"v": None},
    "npu_moe_init_routing_v2": {"x_dtype": None},
    "npu_moe_gating_top_k": {"input_ids": None, "tid2eid": None},
}
# Parameters of an op that are not its function's.
_OWN = ("out", "weight_nz", "in_place", "top_k", "learnable_sink")
_WITHOUT_RESULTS = ("npu_scatter_pa_kv_cache", "npu_gather_pa_kv_cache", "_npu_reshape_and_cache")


def without_unmodelled(
    function: str, given: dict[str, Any], defaults: dict[str, Any]
) -> dict[str, Any]:
    for name in defaults.keys() & given.keys():
        value = given[name]
        if value is not None and not (isinstance(value, int | float | list) and not value):
            raise NotImplementedError(f"npusim does not model {name} of {function}")
    return {name: value for name, value in given.items() if name not in defaults}


def declared_function(op: Op) -> Callable[..., Any]:
    unmodelled = _UNMODELLED.get(op.npu, {})
    parameters = [p for p in op.signature.parameters.values() if p.name not in _OWN]
    parameters += [Parameter(n, Parameter.KEYWORD_ONLY, default=d) for n, d in unmodelled.items()]
    signature = op.signature.replace(parameters=parameters)

    def function(*args: Any, **kwargs: Any) -> Any:
        if op.npu == "npu_dynamic_quant" and "input" in kwargs:
            # The vendor's schema and its manual name this one differently.
            kwargs["x"] = kwargs.pop("input")
        own = {name: kwargs.pop(name) for name in _OWN if name in kwargs}
        given = without_unmodelled(op.npu, signature.bind(*args, **kwargs).arguments, unmodelled)
        if op.npu in _WITHOUT_RESULTS:
            launch(op.name, **given)
            return None
        results = differentiable(op.name, **given, **own)
        if op.npu == "npu_grouped_matmul":
            return list(results)
        return results[0] if len(results) == 1 else results

    function.__name__ = function.__qualname__ = op.npu
    function.__doc__ = op.planner.__doc__
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
