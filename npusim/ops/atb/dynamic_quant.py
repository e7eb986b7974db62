"""ELEWISE_DYNAMIC_QUANT: each row of the last dimension is quantised by its own range."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType
from npusim.base.errors import InputError
from npusim.base.tensor import Tensor, round_up
from npusim.kernels.builder import Plan, Tiling
from npusim.kernels.reduction.row_tiler import Chains, RowFormula, State, as_rows, rowwise
from npusim.ops.atb import rules
from npusim.ops.atb.rules import Status
from npusim.ops.movement import contiguous, copy_into
from npusim.ops.registry import op
from npusim.program.meanings.saturation import half, saturate_away, saturate_even

_NAME = "ELEWISE_DYNAMIC_QUANT"
_PEAKS = {dt.INT8: 127, dt.FLOAT8_E4M3: 448, dt.FLOAT8_E5M2: 57344}
_LEAST_RANGE = np.float32(1e-12)


@op(_NAME)
def dynamic_quant(
    plan: Plan,
    x: Tensor,
    asymmetric: bool = False,
    out_tensor_type: str | None = None,
    out: Sequence[Tensor] | None = None,
) -> list[Tensor]:
    """Gives the quantised values, each row's scale and, if `asymmetric`, each row's offset."""
    rules.check_inputs(plan, _NAME, [(dt.FLOAT16,), (dt.BFLOAT16,)], x=x)
    on_a2, on_950 = "Quant" in plan.product.library.kernels, rules.uses_aclnn(plan.product)
    cause = f"x has shape {list(x.shape)}; it must have at least 2 dimensions"
    rules.require(x.ndim > 1, "infer_shape", Status.INVALID_TENSOR_DIM_NUM, cause)
    row = x.shape[-1]
    longest = plan.product.library.longest_quantised_row.get(x.dtype.name) or row
    cause = f"x has rows of {row}; {plan.product.name} takes at most {longest} of {x.dtype}"
    rules.require(row <= longest, "infer_shape", Status.INVALID_TENSOR_DIM, cause)
    count = 3 if asymmetric else 2
    if out is not None and (isinstance(out, Tensor) or len(out) != count):
        raise InputError(f"{_NAME} writes {count} tensors; give that many outputs, or none")
    given: Sequence[Tensor | None] = out or [None] * count
    dtype = rules.quantised_dtype(plan, out_tensor_type, given[0])
    if asymmetric and dtype is not dt.INT8:
        raise InputError(f"asymmetric {_NAME} gives only int8; leave out_tensor_type undefined")
    results = [rules.output(plan, given[0], x.shape, dtype)]
    results += [rules.output(plan, tensor, x.shape[:-1], dt.FLOAT32) for tensor in given[1:]]

    if asymmetric:
        message = f"The vendor's library refuses asymmetric {_NAME}; npusim computes it anyway."
        rules.warn(plan, message)
    formula = _asymmetric(x.dtype) if asymmetric else _symmetric(x.dtype, dtype, on_950)
    if x.dtype is dt.FLOAT16 and not on_950:
        formula = replace(formula, working=dt.FLOAT16)
    rows = as_rows(contiguous(plan, x), x.ndim - 1)
    dense = [t if t.is_contiguous else plan.temporary(t.shape, t.dtype) for t in results]
    tiled = _with_a2_tiling(plan, row, formula.working) if on_a2 else plan
    rowwise(tiled, formula, [rows], dense[:1], dense[1:])
    return [copy_into(plan, *pair) for pair in zip(dense, results, strict=True)]


def _with_a2_tiling(plan: Plan, row: int, working: DType) -> Plan:
    """Whole rows on every core. The vendor's five bytes an element leave one buffer of each."""
    vector, padded = plan.product.vector, round_up(row, 32)
    published = (vector.unified_buffer_bytes - 10240 - 2 * padded) // (5 * padded)
    fitting = (vector.unified_buffer_bytes - 256) // ((3 + working.size_bytes) * padded + 16)
    rows = min(published, fitting, 64 if row >= 512 else published)
    if rows < 1 or plan.tiling.tile_elements or plan.tiling.buffers:
        return plan
    # The tiler's note, that its cut is not the vendor's, does not hold for this one.
    return replace(plan, tiling=Tiling(rows * row, 1, plan.cores(vector.cores)), notes=[])


def _factor(steps: int, extent: Array) -> Array:
    return np.where(extent <= _LEAST_RANGE, np.float32(0), steps / extent)


def _stretched(tile: Array, factor: Array, source: DType) -> Array:
    return half(tile * (half(factor) if source is dt.FLOAT16 else factor))


def _symmetric(source: DType, target: DType, on_950: bool) -> RowFormula:
    peak = _PEAKS[target]

    def finish(largest: Array) -> State:
        return (largest * np.float32(1 / peak),)

    def apply(state: State, tile: Array) -> State:
        if on_950:
            # Its kernel is another library's, known only by the reference that it is tested on.
            (scale,) = finish(*state)
            return (saturate_even(np.where(scale == 0, 0, tile / scale), target),)
        return (saturate_away(_stretched(tile, _factor(peak, state[0]), source)),)

    return RowFormula(
        "DynamicQuant",
        Chains(gather="abs", folds="max", per_row="div muls", spread="mul"),
        gather=lambda tile: (np.abs(tile).max(axis=1, keepdims=True),),
        merge=lambda left, right: (np.maximum(left[0], right[0]),),
        finish=finish,
        apply=apply,
    )


def _asymmetric(source: DType) -> RowFormula:
    def finish(high: Array, low: Array) -> State:
        return (high - low) / 255, -(high + low) * _factor(255, high - low) / 2

    def apply(state: State, tile: Array) -> State:
        stretched = _stretched(tile, _factor(255, state[0] - state[1]), source)
        return (saturate_away(half(stretched + half(finish(*state)[1]))),)

    return RowFormula(
        "DynamicQuant",
        Chains(folds="max min", per_row="sub add div mul muls*2", spread="mul add"),
        gather=lambda tile: (tile.max(axis=1, keepdims=True), tile.min(axis=1, keepdims=True)),
        merge=lambda left, right: (np.maximum(left[0], right[0]), np.minimum(left[1], right[1])),
        finish=finish,
        apply=apply,
        state=(dt.FLOAT32, dt.FLOAT32),
    )
