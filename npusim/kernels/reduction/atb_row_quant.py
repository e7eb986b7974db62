"""The kernel behind ELEWISE_DYNAMIC_QUANT, which rounds otherwise than aclnn's."""

from dataclasses import replace

import numpy as np

from npusim.base import dtypes as dt
from npusim.base.dtypes import Array, DType
from npusim.base.errors import require
from npusim.base.tensor import Tensor, round_up
from npusim.kernels.builder import Builder
from npusim.kernels.reduction.row_formula import Chains, RowFormula, State
from npusim.kernels.reduction.row_tiler import rowwise
from npusim.kernels.spec import Tiling
from npusim.program.meanings.saturation import half, saturate_away, saturate_even

_PEAKS = {dt.INT8: 127, dt.FLOAT8_E4M3: 448, dt.FLOAT8_E5M2: 57344}
_LEAST_RANGE = np.float32(1e-12)


def atb_dynamic_quant(build: Builder, rows: Tensor, asymmetric: bool) -> None:
    (y, *per_row), kernels = build.outputs, build.product.library.kernels
    on_950 = "AscendQuantV3" in kernels
    formula = _asymmetric(rows.dtype) if asymmetric else _symmetric(rows.dtype, y.dtype, on_950)
    if rows.dtype is dt.FLOAT16 and not on_950:
        formula = replace(formula, working=dt.FLOAT16)
    if "Quant" in kernels:
        build = _with_a2_tiling(build, rows.shape[1], formula.working)
    rowwise(build, formula, [rows], [y], per_row)


def _with_a2_tiling(build: Builder, row: int, working: DType) -> Builder:
    """Whole rows on every core. The vendor's five bytes an element leave one buffer of each."""
    vector, padded = build.product.vector, round_up(row, 32)
    published = (vector.unified_buffer_bytes - 10240 - 2 * padded) // (5 * padded)
    fitting = (vector.unified_buffer_bytes - 256) // ((3 + working.size_bytes) * padded + 16)
    rows = min(published, fitting, 64 if row >= 512 else published)
    if rows < 1 or build.tiling.tile_elements or build.tiling.buffers:
        return build
    # The tiler's note, that its cut is not the vendor's, does not hold for this one.
    return replace(build, tiling=Tiling(rows * row, 1, build.cores()), notes=[])


def _factor(steps: int, extent: Array) -> Array:
    return np.where(extent <= _LEAST_RANGE, np.float32(0), steps / extent)


def _stretched(tile: Array, factor: Array, source: DType) -> Array:
    return half(tile * (half(factor) if source is dt.FLOAT16 else factor))


def _symmetric(source: DType, target: DType, on_950: bool) -> RowFormula:
    require(target in _PEAKS, f"rows cannot be quantised to {target}")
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
        Chains(folds="max min", per_row="sub add div mul muls*2", spread="mul add"),
        gather=lambda tile: (tile.max(axis=1, keepdims=True), tile.min(axis=1, keepdims=True)),
        merge=lambda left, right: (np.maximum(left[0], right[0]), np.minimum(left[1], right[1])),
        finish=finish,
        apply=apply,
        state=(dt.FLOAT32, dt.FLOAT32),
    )
