"""Writes op-support.md by planning every op with every dtype on each product family."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Any

from npusim import load_product
from npusim.base import dtypes as dt
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor
from npusim.ops.call_plan import Plan
from npusim.ops.dry_run import Arena
from npusim.ops.registry import Op, all_ops
from npusim.product import Product

PAGE = Path(__file__).with_name("op-support.md")
FAMILIES = ("910", "a2", "a3", "950")
SETS = {
    "int": "int8 uint8 int16 int32 int64",
    "uint": "uint16 uint32 uint64",
    "complex": "complex64 complex128",
    "f8": "float8_e4m3fn float8_e5m2",
}
# By the file or package under `npusim.ops`. Any other is listed under the last.
SECTIONS = {
    "Add, Pow and ForeachAddcdivScalar": ("aclnn",),
    "Elementwise": ("pointwise",),
    "Along an axis": ("axis",),
    "On the cube": ("cube",),
    "torch_atb": ("atb",),
    "torch_npu's functions": ("fused",),
    "Movement and the rest": (),
}
INTRODUCTION = f"""\
# Op support

`python docs/op_support.py` writes this page by planning a small call of every op with every dtype.
[Ops](ops.md) says what the ops do.

- The dtype is that of the data operands; indices, masks and scales have their own. One that the
  AI Core lacks, such as f64, may be accepted and run on the AI CPU.
- Arguments in brackets are optional, and may allow further dtypes.
- These are the dtypes that npusim takes. They follow the vendor's page for each op, with the
  exceptions in [Ops](ops.md#what-an-op-refuses).
- Values come from the schedule, except where an op is marked **timing only**. Under PyTorch, the
  CPU then supplies them; elsewhere its outputs are not computed. The ops of
  [torch_npu's functions](torch-npu-ops.md) compute theirs with NumPy.
- An op marked + has an in-place form with the same dtypes: `aclnnInplaceMul` for `aclnnMul`. It
  takes no `out`.

| Written | Stands for |
|---|---|
| all | every dtype, from bool to f8 |
{chr(10).join(f"| {name} | {members.replace(' ', ', ')} |" for name, members in SETS.items())}
"""

# Gives a tensor of a shape, in the dtype on trial unless another is named.
Maker = Callable[..., Tensor]
ROWS = (16, 64)
HEADS = (1, 2, 16, 64)
# Arguments by name, where a tensor of ROWS or the default will not do.
BY_NAME: dict[str, Callable[[Maker], Any]] = {
    **dict.fromkeys(("condition", "mask"), lambda t: t(ROWS, dt.BOOL)),
    **dict.fromkeys(("index", "indices"), lambda t: t((4,), dt.INT64)),
    **dict.fromkeys(("query", "key", "upstream"), lambda t: t(HEADS)),
    **dict.fromkeys(("mean", "rstd"), lambda t: t((16, 1), dt.FLOAT32)),
    "gamma": lambda t: t((64,)),
    "dims": lambda _: (1, 0),
    "pad": lambda _: (1, 1),
    "normalized_shape": lambda t: t((64,)).shape,
}
# The same for one op. These come first, and may name optional arguments.
BY_OP: dict[str, Callable[[Maker], dict[str, Any]]] = {
    "aclnnArange": lambda t: {"start": 0, "end": 8, "dtype": t(()).dtype},
    "aclnnPowTensorScalar": lambda _: {"exponent": 2},
    "aclnnCast": lambda _: {"dtype": dt.FLOAT32},
    "aclnnMatmul": lambda t: {"other": t((64, 16))},
    "aclnnMm": lambda t: {"mat2": t((64, 16))},
    "aclnnMv": lambda t: {"mat2": t((64,))},
    "aclnnBatchMatMul": lambda t: {"self": t((2, *ROWS)), "mat2": t((2, 64, 16))},
    "aclnnAddmm": lambda t: {"self": t((16,)), "mat2": t((64, 16))},
    "aclnnAddmv": lambda t: {"self": t((16,)), "mat2": t((64,))},
    "aclnnBaddbmm": lambda t: {"self": t((16,)), "mat1": t((2, *ROWS)), "mat2": t((2, 64, 16))},
    "aclnnNpuFormatCast": lambda _: {"format": "FRACTAL_NZ"},
    "aclnnGroupedMatmul": lambda t: {"weight": t((2, 64, 16)), "group_list": (1, *t((16,)).shape)},
    "aclnnQuantMatmul": lambda t: {"x2": t((64, 16)), "scale": t((16,), dt.FLOAT32)},
    "aclnnFlashAttentionScore": lambda t: {"value": t(HEADS)},
    "aclnnFusedInferAttentionScore": lambda t: {"value": t(HEADS)},
    "aclnnFlashAttentionScoreGrad": lambda t: {
        "value": t(HEADS),
        "gradients": [t(HEADS) for _ in range(3)],
    },
    "aclnnConvolution": lambda t: {
        "input": t(HEADS),
        "weight": t((2, 2, 1, 1)),
        "result": t(HEADS),
    },
    "aclnnConvolutionBackward": lambda t: {
        "grad_output": t(HEADS),
        "input": t(HEADS),
        "weight": t((2, 2, 1, 1)),
    },
    **{
        f"aclnn{name}": lambda t: {"indices": t(ROWS, dt.INT64)}
        for name in ("Topk", "Sort", "Cummin", "Cummax")
    },
    "aclnnRotaryPositionEmbedding": lambda t: dict.fromkeys(("x", "cos", "sin"), t(HEADS)),
    "aclnnRotaryPositionEmbeddingGrad": lambda t: dict.fromkeys(("dy", "cos", "sin"), t(HEADS)),
    "aclnnNLLLoss": lambda t: {"target": t((16,), dt.INT64), "out": t(())},
    "aclnnSwiGluGrad": lambda t: {"grad": t((16, 32))},
    "ELEWISE_CAST": lambda t: {"out_tensor_type": _CASTS.get(t(()).dtype.name, "float32")},
    "ELEWISE_QUANT_PER_CHANNEL": lambda t: {"scale": t((64,))},
    "ELEWISE_DEQUANT_PER_CHANNEL": lambda t: {"scale": t((64,), dt.FLOAT16)},
    "aclnnGather": lambda t: {"index": t(ROWS, dt.INT64)},
    **dict.fromkeys(("aclnnScatter", "aclnnScatterAdd"), lambda t: {"index": t(ROWS, dt.INT64)}),
    **dict.fromkeys(("aclnnIndexAdd", "aclnnIndexCopy"), lambda t: {"src": t((4, 64))}),
    "aclnnEmbeddingDenseBackward": lambda t: {"grad_output": t((4, 64))},
    **dict.fromkeys(
        (
            *("aclnnUpsampleBilinear2d", "aclnnUpsampleNearest2d"),
            *("aclnnAdaptiveAvgPool2d", "aclnnAdaptiveAvgPool3d"),
        ),
        lambda t: {"self": t(HEADS), "out": t((1, 2, 8, 32))},
    ),
    "aclnnGridSampler2D": lambda t: {"input": t(HEADS), "grid": t((1, 16, 64, 2)), "out": t(HEADS)},
    "aclnnGridSampler3D": lambda t: {
        **{name: t((1, 2, 1, 16, 64)) for name in ("input", "out")},
        "grid": t((1, 1, 16, 64, 3)),
    },
    "aclnnIndex": lambda t: {"indices": [t((16,), dt.INT64)]},
    "aclnnIndexPutImpl": lambda t: {"indices": [t((16,), dt.INT64)]},
    "Pool": lambda t: {"kernel": "AvgPool", "image": t(HEADS), "pooled": t((1, 2, 8, 32))},
    "TransData": lambda t: {"blocked": t((4, 1, 16, 16)), "format": "FRACTAL_NZ"},
}


def _ends(t: Maker) -> tuple[int, ...]:
    return 1, *t((16,)).shape


def _alike(names: str, tensor: Tensor) -> dict[str, Any]:
    return dict.fromkeys(names.split(), tensor)


def _heads(t: Maker) -> dict[str, Any]:
    return {"value": t(HEADS), "input_layout": "BNSD"}


def _paged(t: Maker, slots: str, *parts: str) -> dict[str, Any]:
    tensors = {slots: t((16,), dt.INT32), **dict.fromkeys(parts, t((16, 2, 64)))}
    return tensors | {f"{part}_cache": t((2, 16, 2, 64)) for part in parts}


# The ops of torch_npu's functions.
_FUSED: dict[str, Callable[[Maker], dict[str, Any]]] = {
    "GroupedDynamicMxQuant": lambda t: {"group_index": _ends(t)},
    "AddRmsNormQuant": lambda t: {"scales1": t((64,), dt.FLOAT32)},
    "Quantize": lambda t: {"scales": t((64,), dt.FLOAT32)},
    "QuantMatmulV5": lambda t: {
        "x2": t((t((64,)).shape[0] * (8 if t(()).dtype is dt.INT32 else 1), 16)),
        "scale": t((1,), dt.FLOAT32),
    },
    "WeightQuantBatchMatmulV2": lambda t: {
        "weight": t((64, 16), dt.INT8),
        "antiquant_scale": t((16,)),
    },
    "TransposeBatchMatMul": lambda t: {"input": t((2, 16, 64)), "weight": t((2, 64, 16))},
    "GroupedMatmulV5": lambda t: {
        **{"weight": [t((2, 64, 16))], "group_list": _ends(t), "split_item": 3, "group_type": 0},
        "scale": [t((2, 16), dt.FLOAT32)] * (t(()).dtype.size_bytes == 1),
    },
    "GroupedMatmulAdd": lambda t: {
        "self": t((2, 8, 8), dt.FLOAT32),
        **_alike("x weight", t((16, 8))),
        "group_list": _ends(t),
    },
    "GroupedMatmulSwigluQuantV2": lambda t: {
        **{"weight": [t((2, 64, 8))], "weight_scale": [t((2, 8), dt.FLOAT32)]},
        **{"x_scale": t((16,), dt.FLOAT32), "group_list": _ends(t)},
    },
    "DropoutGenMask": lambda t: {"size": t(ROWS).shape},
    "FlashAttentionScoreV4": lambda t: _heads(t) | {"head_num": 2},
    "FlashAttentionScoreGradV4": lambda t: {
        **{"head_num": 2, **_heads(t), **_alike("dy attention_in", t(HEADS))},
        **_alike("softmax_max softmax_sum", t((1, 2, 16, 8), dt.FLOAT32)),
    },
    "FusedInferAttentionScoreV4": lambda t: _heads(t) | {"num_heads": 2},
    "AttentionUpdate": lambda t: {"lse": [t((16,), dt.FLOAT32)]},
    "ScatterPaKvCache": lambda t: _paged(t, "slot_mapping", "key", "value"),
    "ScatterPaCache": lambda t: _paged(t, "slot_mapping", "key"),
    "ReshapeAndCache": lambda t: _paged(t, "slot_indices", "key", "value"),
    "GatherPaKvCache": lambda t: (
        _paged(t, "seq_lens", "key", "value") | {"block_tables": t((16, 1), dt.INT32)}
    ),
    "KvRmsNormRopeCache": lambda t: {
        **{"kv": t((1, 1, 16, 48)), "gamma": t((24,)), "index": t((1, 16), dt.INT64)},
        **{name: t((1, 1, 16, 24)) for name in ("cos", "sin", "k_cache", "ckv_cache")},
    },
    "ScatterNdUpdate": lambda t: {"indices": t((16, 1), dt.INT64)},
    "InterleaveRope": lambda t: _alike("x cos sin", t(HEADS)),
    "ApplyRotaryPosEmb": lambda t: _alike("cos sin", t(HEADS)),
    "RopeWithSinCosCache": lambda t: {
        **{"query": t(ROWS), "key": t(ROWS), "positions": t((16,), dt.INT64)},
        "head_size": t((64,)).elements,
    },
    "MoeInitRoutingV3": lambda t: {"expert_idx": t((16, 2), dt.INT32), "expert_num": 4},
    "MoeTokenPermute": lambda t: {"indices": t((16, 2), dt.INT32)},
    "MoeTokenUnpermute": lambda t: {"sorted_indices": t((16,), dt.INT32)},
    "MoeTokenUnpermuteGrad": lambda t: {"sorted_indices": t((16,), dt.INT32), "rows": _ends(t)[1]},
    "ScaledMaskedSoftmax": lambda t: {"x": t(HEADS)},
    "ScaledMaskedSoftmaxBackward": lambda t: _alike("y_grad y", t(HEADS)),
    "ApplyTopKTopP": lambda t: {"p": t((16,))},
}
BY_OP |= {f"aclnn{name}": arguments for name, arguments in _FUSED.items()}
_CASTS = {"float32": "float16", "int32": "int64", "int64": "int32"}


def sample_arguments(op: Op, make: Maker) -> dict[str, Any]:
    arguments = BY_OP[op.name](make) if op.name in BY_OP else {}
    is_pool = op.name.startswith("aclnn") and "Pool" in op.name
    for name, parameter in op.signature.parameters.items():
        if name in arguments or parameter.default is not Parameter.empty:
            continue
        kind = str(parameter.annotation)
        if name in BY_NAME:
            arguments[name] = BY_NAME[name](make)
        elif kind.startswith("collections.abc.Sequence") and "Tensor" in kind:
            arguments[name] = [make(ROWS)]
        elif "Tensor" in kind and name != "scalar":
            arguments[name] = make(HEADS if is_pool else ROWS)
        else:
            # True is the number that widens no tensor's dtype.
            arguments[name] = True if "bool" in kind else 1
    return arguments


def try_plan(op: Op, product: Product, dtype: dt.DType) -> Plan | None:
    """The plan of a small call, unless the op refuses it."""
    arena = Arena(1 << 40)
    plan = Plan(product, arena.allocate, arena.allocate)
    arguments = sample_arguments(op, lambda shape, own=dtype: plan.output(shape, own))
    try:
        op.planner(plan, **arguments)
    except InputError:
        return None
    return plan


def dtype_text(names: list[str]) -> str:
    if len(names) == len(dt.DTYPES):
        return "all"
    for short, members in SETS.items():
        if set(members.split()) <= set(names):
            names = [short if name in members.split() else name for name in names]
    spelled = (
        name
        if name in SETS
        else name.replace("float", "f").replace("uint", "u").replace("int", "i")
        for name in dict.fromkeys(names)
    )
    return " ".join(spelled) or "none"


def support(op: Op, products: list[Product]) -> tuple[tuple[str, ...], bool]:
    """The dtypes for each product, and whether the op gives timing alone."""
    plans = [
        {name: plan for name, dtype in dt.DTYPES.items() if (plan := try_plan(op, product, dtype))}
        for product in products
    ]
    if not any(plans):
        raise LookupError(f"{op.name} refused every call. Give it arguments in BY_OP.")
    is_timing_only = any(plan.values == "host" for own in plans for plan in own.values())
    is_timing_only &= ".fused." not in op.planner.__module__
    return tuple(dtype_text(list(own)) for own in plans), is_timing_only


def argument_text(op: Op) -> str:
    parameters = op.signature.parameters.values()
    required = ", ".join(p.name for p in parameters if p.default is Parameter.empty)
    optional = ", ".join(p.name for p in parameters if p.default is not Parameter.empty)
    return f"{required} [{optional}]" if optional else required


def section_of(op: Op) -> str:
    home = op.planner.__module__.split(".")[2]
    return next((title for title, homes in SECTIONS.items() if home in homes), list(SECTIONS)[-1])


def page() -> str:
    ops, products = all_ops(), [load_product(name) for name in FAMILIES]
    with warnings.catch_warnings(action="ignore"):
        found = {name: support(op, products) for name, op in sorted(ops.items())}
    in_place = {name: name.replace("aclnn", "aclnnInplace") for name in ops if "aclnn" in name}
    folded = {name: own for name, own in in_place.items() if found.get(own) == found[name]}

    tables: dict[str, Any] = {title: defaultdict(lambda: defaultdict(list)) for title in SECTIONS}
    for name, (cells, is_timing_only) in found.items():
        if name not in folded.values():
            arguments = f"({argument_text(ops[name])})" + " **timing only**" * is_timing_only
            tables[section_of(ops[name])][cells][arguments].append(
                f"`{name}`" + "+" * (name in folded)
            )

    lines = [INTRODUCTION]
    for title, rows in tables.items():
        lines += [f"## {title}\n", "| Ops (arguments) | 910 | A2 | A3 | 950 |", "|---" * 5 + "|"]
        for cells, groups in rows.items():
            calls = "<br>".join(f"{' '.join(names)} {text}" for text, names in groups.items())
            shown = [
                f"as {FAMILIES[cells.index(cell)].upper()}"
                if " " in cell and cell in cells[:index]
                else cell
                for index, cell in enumerate(cells)
            ]
            lines.append(f"| {calls} | {' | '.join(shown)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
