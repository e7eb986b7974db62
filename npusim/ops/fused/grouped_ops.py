"""Grouped matmuls: a weight for each expert, or a product for each run of the inner axis."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.tensor import Shape, Tensor
from npusim.kernels.elementwise.functions import gelu_by_tanh
from npusim.ops import checks
from npusim.ops.call_plan import Plan
from npusim.ops.fused import factors, narrow
from npusim.ops.fused.factors import Factor, by_element, scaled_product
from npusim.ops.fused.hosted import (
    Hosted,
    Read,
    group_ends,
    hosted,
    one_of,
    sigmoid,
    stand_in,
    unmodelled,
)
from npusim.ops.fused.quant_matmul_ops import A8W4_SHIFT, BLOCK_NOTE, widened_weights
from npusim.ops.outputs import op_with_out
from npusim.ops.registry import op

_Tensors = Sequence[Tensor]
_ACTIVATIONS: dict[int, Callable[[Any], Any]] = {
    0: lambda y: y,
    1: lambda y: np.maximum(y, 0),
    2: gelu_by_tanh,
    4: lambda y: y * sigmoid(1.702 * y),
    5: lambda y: y * sigmoid(y),
}
_MX_PAIR = 64


def _by_group(name: str, tensors: _Tensors, groups: int, is_stacked: bool) -> Sequence[Any]:
    """One tensor for each group, from a list of them or from one that has an axis of groups."""
    if is_stacked and len(tensors) == 1 and tensors[0].ndim:
        tensors = [tensors[0].select(0, group) for group in range(tensors[0].shape[0])]
    checks.require(
        len(tensors) in (0, groups), f"{name} is for {len(tensors)} groups, not {groups}"
    )
    return tensors or [None] * groups


def _product(x: Any, w: Any, formats: tuple[str, str], down: Any, across: Any, bias: Any) -> Any:
    down = 1 if down is None else by_element(down, x.shape, -1)
    across = 1 if across is None else by_element(across, w.shape, -2)
    if formats != ("int8", "int4"):
        return scaled_product(x, w, down, across, bias)
    return scaled_product(x.astype(np.int16) - A8W4_SHIFT, w, 1, across, bias) * down


@op_with_out("aclnnGroupedMatmulV5", npu="npu_grouped_matmul")
def grouped_matmul(
    plan: Plan,
    x: _Tensors,
    weight: _Tensors,
    *,
    bias: _Tensors = (),
    scale: _Tensors = (),
    antiquant_scale: _Tensors = (),
    antiquant_offset: _Tensors = (),
    per_token_scale: _Tensors = (),
    group_list: Sequence[int] | None = None,
    split_item: int = 0,
    group_type: int | None = None,
    group_list_type: int = 0,
    act_type: int = 0,
    tuning_config: Sequence[int] = (),
    output_dtype: str | None = None,
    x_dtype: str | None = None,
    weight_dtype: str | None = None,
    scale_dtype: str | None = None,
    per_token_scale_dtype: str | None = None,
    weight_nz: bool = False,
) -> Sequence[Tensor]:
    """Groups cut the rows of `x` (`group_type` 0) or the inner axis (2), or are listed (-1).

    An empty `group_list` stands for equal groups. `split_item` 2 or 3 joins the results.
    """
    checks.require(x and weight, "x and weight must not be empty lists")
    checks.require(group_type is not None, "Requires manual passing group_type: -1, 0 or 2")
    checks.require(group_type in (-1, 0, 2), f"The group type must be -1, 0 or 2, not {group_type}")
    one_of("split_item", split_item, range(4))
    one_of("act_type", act_type, _ACTIVATIONS)
    lefts = [Factor.of(plan, "x", t, x_dtype) for t in x]
    rights = [Factor.of(plan, "weight", t, weight_dtype) for t in weight]
    is_mx = bool(scale and factors.scale_format("scale", scale[0], scale_dtype))
    for tensor in per_token_scale:
        factors.scale_format("per_token_scale", tensor, per_token_scale_dtype)
    dtype = dt.dtype_of(output_dtype or x[0].dtype)
    is_narrow = x[0].dtype.size_bytes == 1 or not lefts[0].is_plain
    checks.require(is_narrow or dtype is x[0].dtype, f"output_dtype must be {x[0].dtype}, as x is")
    checks.require(scale or not is_narrow or dtype is dt.INT32, "a quantised x needs scale")
    checks.require(is_narrow or not (scale or per_token_scale), "scales need a quantised x")
    checks.require(antiquant_scale or not antiquant_offset, "antiquant_offset needs its scale")
    if act_type or tuning_config:
        plan.note("The activation is not timed, and tuning_config does not change the tiles.")
    if group_type == 2:
        unmodelled(
            "with group_type 2", bias=bias, antiquant_scale=antiquant_scale, act_type=act_type
        )
        checks.require(
            len(x) == len(weight) == 1 and group_list, "give one x, one weight and group_list"
        )
        scales = per_token_scale[0] if per_token_scale else None, scale[0] if scale else None
        out = plan.output((len(group_list or ()), lefts[0].shape[0], rights[0].shape[-1]), dtype)
        return _along_depth(
            plan, lefts[0], rights[0], group_list or (), group_list_type, out, *scales
        )

    is_stacked = len(weight) == 1 and weight[0].ndim == 3
    groups = weight[0].shape[0] if is_stacked else len(weight)
    named = {"weight": weight, "bias": bias, "scale": scale}
    named |= {"antiquant_scale": antiquant_scale, "antiquant_offset": antiquant_offset}
    own = {name: _by_group(name, tensors, groups, is_stacked) for name, tensors in named.items()}
    experts = [rights[0]._replace(tensor=tensor) for tensor in own["weight"]]
    is_cut = len(x) == 1 and group_list is not None
    checks.require(
        groups and (is_cut or len(x) == groups), "give group_list, or an x for each weight"
    )
    checks.require(len(per_token_scale) in (0, len(x)), "per_token_scale must be as long as x")
    checks.require(all(t.ndim == 2 for t in own["weight"]), "each group's weight must be a matrix")
    if is_cut:
        checks.require(x[0].ndim == 2, "x must be a matrix")
        ends = group_ends(
            plan, "group_list", group_list or (), groups, x[0].shape[0], group_list_type
        )
    else:
        ends = tuple(accumulate(prod(t.shape[:-1]) for t in x))
    spans, widths = list(pairwise((0, *ends))), [expert.shape[1] for expert in experts]
    for left, tensor in zip(lefts, per_token_scale, strict=False):
        factors.require_scale(
            "per_token_scale", tensor.shape, left.shape, -1, tensor.dtype is dt.UINT8
        )
    for group, expert in enumerate(experts):
        for name in list(named)[1:]:
            if term := own[name][group]:
                factors.require_scale(name, term.shape, expert.shape, -2, is_mx and name == "scale")
    rows = x[0].shape[0] if is_cut else ends[-1]
    if is_cut or split_item > 1:
        checks.require(len(set(widths)) == 1, "the weights must have one width")
    if split_item > 1:
        results = [plan.output((rows, widths[0]), dtype)]
        parts = [results[0].narrow(0, start, end - start) for start, end in spans]
    else:
        leading = [(end - start,) for start, end in spans] if is_cut else [t.shape[:-1] for t in x]
        results = parts = [
            plan.output((*s, n), dtype) for s, n in zip(leading, widths, strict=True)
        ]

    def launch(left: Factor, right: Factor, out: Tensor, own_ends: Shape) -> None:
        if antiquant_scale:
            plan.note("The weights are timed as if they were stored in the dtype of x.")
            right = Factor(plan.temporary(right.shape, x[0].dtype), left.format)
        a, b = factors.cube_operands(plan, left, right)
        shape = len(own_ends), b.shape[-1]
        terms = [
            stand_in(plan, t[0], size) if t else None
            for t, size in ((scale, shape), (per_token_scale, a.shape[:1]), (bias, shape))
        ]
        if is_mx:
            plan.note(BLOCK_NOTE)
            terms[:2] = None, None
        if own_ends[-1]:
            plan.launch(
                "GroupedMatmul", [a, b, *terms], [out], ends=own_ends, fractal=(False, weight_nz)
            )

    if is_cut:
        stack = rights[0] if is_stacked else _stacked(plan, rights)
        launch(lefts[0], stack, stand_in(plan, results[0], (rows, widths[0])), ends)
    else:
        plan.note("Each pair of x and weight is timed as a launch of its own.")
        for left, expert, part in zip(lefts, experts, parts, strict=True):
            count = prod(part.shape[:-1])
            flat = (
                left.tensor
                if left.tensor.ndim == 2
                else left.tensor.view((count, left.tensor.shape[-1]))
            )
            stack = expert._replace(tensor=expert.tensor.expand((1, *expert.tensor.shape)))
            launch(left._replace(tensor=flat), stack, part.view((count, part.shape[-1])), (count,))
    is_simple = (
        is_cut and is_stacked and split_item > 1 and rights[0].is_plain and dtype is not dt.INT8
    )
    is_simple &= x[0].dtype is weight[0].dtype and not (act_type or weight_nz or antiquant_scale)
    shapes = [(t, (groups, widths[0])) for t in (*scale, *bias)] + [
        (t, (rows,)) for t in per_token_scale
    ]
    if is_simple and all(t.shape == shape and t.is_contiguous for t, shape in shapes):
        return results

    def compute(read: Read) -> list[Any]:
        values, xs = [], [left.values(read) for left in lefts]
        for group, (start, end) in enumerate(spans):
            index, cut = (0, slice(start, end)) if is_cut else (group, slice(None))
            w, terms = (
                experts[group].values(read),
                {n: read(own[n][group]) for n in list(named)[1:]},
            )
            if antiquant_scale:
                w = widened_weights(w, terms["antiquant_scale"], terms["antiquant_offset"], dtype)
            down = read(per_token_scale[index]) if per_token_scale else None
            down = down[cut] if down is not None and down.size > 1 else down
            across, formats = terms["scale"], (lefts[0].format, rights[0].format)
            y = np.zeros((0, widths[group]))
            if end > start:
                y = _product(
                    xs[index][cut],
                    w,
                    formats,
                    down,
                    None if dtype is dt.INT32 else across,
                    terms["bias"],
                )
            values.append(
                factors.stored(_ACTIVATIONS[act_type](y), dtype).reshape(-1, widths[group])
            )
        spare = np.zeros((rows - ends[-1], widths[0]))
        return [np.concatenate([*values, spare])] if split_item > 1 else values

    return hosted(plan, results, compute)


def _stacked(plan: Plan, rights: list[Factor]) -> Factor:
    """Stands for weights that lie apart."""
    first = rights[0].tensor
    checks.require(
        all(r.tensor.shape == first.shape for r in rights), "the weights differ in shape"
    )
    if rights[0].packed_axis == -1:
        return rights[0]._replace(tensor=plan.temporary((len(rights), *first.shape), first.dtype))
    turned = plan.temporary((len(rights), *first.shape[::-1]), first.dtype)
    return rights[0]._replace(tensor=turned.permute(0, 2, 1))


def _along_depth(
    plan: Plan,
    left: Factor,
    right: Factor,
    listed: Sequence[int],
    kind: int,
    out: Tensor,
    down: Tensor | None = None,
    across: Tensor | None = None,
    adds: bool = False,
) -> Hosted:
    """The weights' gradient. MX scales are laid out as aclnnGroupedDynamicMxQuant gives them."""
    checks.require(len(left.shape) == len(right.shape) == 2, "x and weight must be matrices")
    one_of("group_list_type", kind, (0, 1))
    (a, b), (groups, rows, columns) = factors.cube_operands(plan, left, right), out.shape
    ends = group_ends(plan, "group_list", listed, groups, left.shape[1], kind)
    if depth := ends[-1] * a.shape[1] // left.shape[1] // groups:
        a = a.view((groups, rows, depth), (depth * a.strides[1], *a.strides))
        b = b.view((groups, depth, columns), (depth * b.strides[0], *b.strides))
        plan.launch("GroupedMatmul", [a, b], [out], fractal=(False, False))
    plan.note("Groups along the inner axis are timed as equal ones, without scales or addends.")

    def compute(read: Read) -> list[Any]:
        x, w = left.values(read), right.values(read)
        y = read(out).astype(np.float32) if adds else np.zeros(out.shape, np.float32)
        for group, (start, end) in enumerate(pairwise((0, *ends))):
            first = start // _MX_PAIR + group
            pairs = slice(first, first - (start - end) // _MX_PAIR)
            scales = [
                t and (read(t)[index] if t.dtype is dt.UINT8 else read(t)[group])
                for t, index in ((down, (slice(None), pairs)), (across, pairs))
            ]
            if end > start:
                y[group] += _product(
                    x[:, start:end], w[start:end], ("", ""), scales[0], scales[1], None
                )
        return [y]

    return hosted(plan, [out], compute)


@op("aclnnGroupedMatmulAdd", npu="npu_grouped_matmul_add_")
def grouped_matmul_add(
    plan: Plan,
    self: Tensor,
    x: Tensor,
    weight: Tensor,
    group_list: Sequence[int],
    *,
    transpose_x: bool = True,
    transpose_weight: bool = False,
    group_type: int = 2,
    group_list_type: int = 0,
) -> Hosted:
    """Adds to `self`, for each group of rows, those of `x`, transposed, times those of `weight`."""
    is_valid = transpose_x and not transpose_weight and group_type == 2
    checks.require(
        is_valid, "transpose_x, transpose_weight and group_type must keep their defaults"
    )
    shape = len(group_list), x.shape[1], weight.shape[1]
    fits = self.is_contiguous and self.elements == prod(shape) > 0
    checks.require(fits, f"self must be contiguous, and as large as {list(shape)}")
    left, right = Factor.of(plan, "x", x.permute(1, 0)), Factor.of(plan, "weight", weight)
    done = _along_depth(plan, left, right, group_list, group_list_type, self.view(shape), adds=True)
    given = Hosted([self])
    given.supply = done.supply
    return given


@op_with_out("aclnnGroupedMatmulSwigluQuantV2", npu="npu_grouped_matmul_swiglu_quant_v2")
def grouped_swiglu(
    plan: Plan,
    x: Tensor,
    weight: _Tensors,
    weight_scale: _Tensors,
    x_scale: Tensor,
    group_list: Sequence[int],
    *,
    smooth_scale: Tensor | None = None,
    weight_assist_matrix: _Tensors = (),
    dequant_mode: int = 0,
    dequant_dtype: str = "float32",
    quant_dtype: str = "int8",
    group_list_type: int = 0,
    weight_nz: bool = False,
) -> Hosted:
    """A grouped matmul, SwiGLU, and int8 rows with their scales. A 5-D weight is in blocks."""
    checks.require(len(weight) == len(weight_scale) == 1, "give one weight and one weight_scale")
    unmodelled("other than 0 and 1", dequant_mode=dequant_mode not in (0, 1))
    unmodelled("other than int8", quant_dtype=quant_dtype != "int8")
    one_of("dequant_dtype", dequant_dtype, ("float32", "float16", "bfloat16", "uint8"))
    left, held, scale = (
        Factor.of(plan, "x", x),
        Factor.of(plan, "weight", weight[0]),
        weight_scale[0],
    )
    right, is_blocked = held, held.tensor.ndim == 5
    if is_blocked:
        groups, across, down, height, width = held.tensor.shape
        right = held._replace(tensor=held.tensor.view((groups, down * height, across * width)))
    checks.require(len(right.shape) == 3, "weight must be [groups, depth, columns]")
    (groups, _, columns), rows = right.shape, x.shape[0]
    fits = scale.ndim == 2 + dequant_mode and (scale.shape[0], scale.shape[-1]) == (groups, columns)
    checks.require(fits and columns % 2 == 0, "weight_scale does not fit weight and dequant_mode")
    checks.require_shape("x_scale", x_scale, (rows,))
    ends = group_ends(plan, "group_list", group_list, groups, rows, group_list_type)
    assists = _by_group("weight_assist_matrix", weight_assist_matrix, groups, True)
    smooths = _by_group("smooth_scale", [smooth_scale] if smooth_scale else [], groups, True)
    results = plan.output((rows, columns // 2), dt.INT8), plan.output((rows,), dt.FLOAT32)
    inputs = [*factors.cube_operands(plan, left, right), scale, x_scale]
    if ends[-1]:
        plan.launch(
            "GroupedMatmulSwigluQuant",
            inputs,
            results,
            ends=ends,
            is_fractal=weight_nz or is_blocked,
        )

    def compute(read: Read) -> Any:
        xs, gated = left.values(read), np.zeros(results[0].shape, np.float32)
        for group, (start, end) in enumerate(pairwise((0, *ends))):
            if end > start:
                w = held.values(read, group)
                w = w.transpose(1, 2, 0, 3).reshape(right.shape[1:]) if is_blocked else w
                terms = read(x_scale)[start:end], read(scale)[group], read(assists[group])
                y = _product(xs[start:end], w, (left.format, right.format), *terms)
                gate, value = np.split(y.astype(np.float32), 2, -1)
                gated[start:end] = (
                    gate * sigmoid(gate) * value * (read(smooths[group]) if smooth_scale else 1)
                )
        return narrow.quantise_rows(gated)

    return hosted(plan, results, compute)
