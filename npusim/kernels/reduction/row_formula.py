"""What a row-wise kernel computes, and the instructions that it takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from npusim.base.dtypes import FLOAT32, Array, DType
from npusim.base.tensor import Shape, ceil_div, round_up
from npusim.product.fields import Vector
from npusim.program import Step
from npusim.program.buffers import BLOCK_BYTES
from npusim.program.steps import cast_steps, chain

State = tuple[Array, ...]
# An instruction's repeat count, and its stride in blocks, are 8-bit fields.
_FIELD_LIMIT = 255


class Chains(NamedTuple):
    """Instructions, written as for `Formula`, by what they run over."""

    # Over every element, on the way to the state.
    gather: str = ""
    # One for each reduction of a row, such as "max add".
    folds: str = ""
    # Once a row, on its state.
    per_row: str = ""
    # Over every element, with an operand that is broadcast: a row's state, or a weight.
    spread: str = ""
    # The rest of the way from the state to the outputs.
    apply: str = ""


@dataclass(frozen=True)
class RowFormula:
    """Functions on tiles of [outer, axis, inner], where a row runs along axis 1.

    - `gather(*tiles)` gives the state of each row of the tiles: a tuple of [outer, 1, inner]
      arrays, of the dtypes `state`.
    - `merge(left, right)` joins the states of two stretches of a row, which come in order.
    - `finish(*state)` gives a tuple with the values of each per-row output.
    - `apply(state, *tiles)` gives a tuple with the values of each full-size output.
    - `down(*tiles)` gives the tile's sum over its rows, for `rowwise_with_sums`.

    Tiles of 16-bit floats arrive as float32. The instructions run on `working`, and need
    `temporaries` tiles of scratch on a chip without registers. With `transposes_short_rows`, rows
    shorter than a block are transposed, so that one instruction serves many; a chip without
    registers also rearranges the tiles of an inner axis, on the way in and out.

    `row_by_row` says when a chip without registers issues every instruction for one row alone.
    `scalar_share` is the values that pass through the scalar unit for each element that is stored.
    Unless `splits_rows`, a row stays on one core however long it is.
    """

    chains: Chains
    gather: Callable[..., State]
    merge: Callable[[State, State], State]
    finish: Callable[..., State] = lambda *state: state
    apply: Callable[..., State] = lambda state, *tiles: ()
    down: Callable[..., Array] = lambda tile: tile.sum(axis=0, keepdims=True)
    state: tuple[DType, ...] = (FLOAT32,)
    working: DType = FLOAT32
    temporaries: int = 1
    transposes_short_rows: bool = False
    row_by_row: Literal["never", "ragged", "always"] = "never"
    scalar_share: float = 0.0
    splits_rows: bool = True


def timed_formula(chains: Chains, **options: Any) -> RowFormula:
    """That of a kernel which gives timing alone, and whose values are all zero."""

    def zeros(tile: Array, *_: Array) -> State:
        return (np.zeros_like(tile[:, :1]),)

    return RowFormula(
        chains, zeros, add_states, apply=lambda _, tile: (np.zeros_like(tile),), **options
    )


def pitch(length: int, item_bytes: int) -> int:
    """The elements that a line of a tile takes in the buffer, where each starts on a block."""
    return round_up(length, max(1, BLOCK_BYTES // item_bytes))


def row_steps(
    formula: RowFormula,
    chains: Chains,
    vector: Vector,
    size: Shape,
    inputs: Sequence[DType],
    outputs: Sequence[DType],
) -> tuple[Step, ...]:
    """The cost of `chains` on one tile, with the casts of its full-size operands."""
    outer, axis, inner = size
    working = formula.working
    item_bytes = min(dtype.size_bytes for dtype in inputs)
    lanes = max(1, vector.width_bytes // working.size_bytes)
    is_ragged = pitch(axis, item_bytes) != axis
    is_alone = formula.row_by_row == "always" or (formula.row_by_row == "ragged" and is_ragged)
    if is_alone and inner == 1 < outer and not vector.register_based:
        one = row_steps(formula, chains, vector, (1, axis, 1), inputs, outputs)
        return tuple(step._replace(calls=step.calls * outer) for step in one)
    steps: list[Step] = []
    if formula.transposes_short_rows and inner == 1 < outer and axis * item_bytes < BLOCK_BYTES:
        # Each row is padded to a block. With registers it is widened first, and only moved so.
        held = pitch(axis, working.size_bytes if vector.register_based else item_bytes)
        steps += [Step("gather", working, outer * held, len(inputs) + len(outputs))]
        outer, axis, inner = 1, axis if vector.register_based else held, outer
    elif formula.transposes_short_rows and inner > 1 and not vector.register_based:
        elements = outer * axis * pitch(inner, item_bytes)
        steps += [Step("gather", working, elements, len(inputs) + len(outputs))]
    lines, length = (outer, axis) if inner == 1 else (outer * axis, inner)
    # A register never holds parts of two lines.
    padded = round_up(length, lanes) if vector.register_based else pitch(length, item_bytes)
    elements = lines * padded
    steps += [step for dtype in inputs for step in cast_steps(dtype, working, elements)]
    steps += chain(f"{chains.gather} {chains.apply}", working, elements)
    steps += [step for dtype in outputs for step in cast_steps(working, dtype, elements)]
    steps += chain(chains.per_row, working, outer * inner)
    if outputs and formula.scalar_share:
        steps.append(Step("scalar", working, round(prod(size) * formula.scalar_share)))
    if vector.register_based:
        steps += chain(f"{chains.folds} {chains.spread}", working, elements)
        if inner == 1:
            steps += [Step("reduce", working, 1, outer * len(chains.folds.split()))]
    elif inner == 1:
        steps += _along_lines(chains, working, lanes, outer, axis, is_aligned=padded == length)
    else:
        halvings = max(1, (axis - 1).bit_length())
        folded = ceil_div(axis * padded, halvings)
        steps += chain(chains.folds, working, round_up(folded, lanes), outer * halvings)
        calls = outer * _strided_calls(axis, inner, lanes, working)
        steps += _over_lines(chains.spread, working, lanes, lines, inner, calls)
    return tuple(step for step in steps if step.calls)


def _along_lines(
    chains: Chains, dtype: DType, lanes: int, rows: int, length: int, is_aligned: bool
) -> list[Step]:
    """Each row folds to one repeat, which is then reduced. Ragged rows go one at a time."""
    calls = _strided_calls(rows, length, lanes, dtype) if is_aligned else rows
    steps = _over_lines(chains.spread, dtype, lanes, rows, length, calls)
    if length > lanes:
        steps += _over_lines(chains.folds, dtype, lanes, rows, length - lanes, calls)
    reduces = " ".join("reduce" for _ in chains.folds.split())
    calls = ceil_div(rows, _FIELD_LIMIT) if is_aligned else rows
    return steps + _over_lines(reduces, dtype, lanes, rows, 1, calls)


def _strided_calls(lines: int, length: int, lanes: int, dtype: DType) -> int:
    """An instruction covers one line, or one column of repeats if its stride reaches that far."""
    if length * dtype.size_bytes > _FIELD_LIMIT * BLOCK_BYTES:
        return lines
    return min(lines, ceil_div(length, lanes) * ceil_div(lines, _FIELD_LIMIT))


def _over_lines(
    instructions: str, dtype: DType, lanes: int, lines: int, length: int, calls: int
) -> list[Step]:
    """No repeat spans two lines, however short they are."""
    elements = (
        length if calls == lines else ceil_div(lines * ceil_div(length, lanes), calls) * lanes
    )
    return chain(instructions, dtype, elements, calls)


def total(tile: Array) -> Array:
    summed: Array = np.add.reduce(tile, axis=1, keepdims=True, dtype=tile.dtype)
    return summed


def add_states(left: State, right: State) -> State:
    return tuple(a + b for a, b in zip(left, right, strict=True))


def moments(tile: Array) -> State:
    """Each row's length, mean, and sum of squared deviations."""
    mean = total(tile) / tile.shape[1]
    return np.full_like(mean, tile.shape[1]), mean, total(np.square(tile - mean))


def merge_moments(left: State, right: State) -> State:
    """Chan's update, which does not cancel as a sum of squares would."""
    (count_a, mean_a, squares_a), (count_b, mean_b, squares_b) = left, right
    count, gap = count_a + count_b, mean_b - mean_a
    share = count_b / count
    mean = np.where(np.isfinite(gap), mean_a + gap * share, mean_a + mean_b)
    return count, mean, squares_a + squares_b + gap * gap * count_a * share
