"""Tracing a `for` loop in rounds of a few iterations, each of which stands for many.

A round stands for the later ones if it leaves everything as it found it, other than counters that
go up in steps. Rings of tiles and `i % 2` repeat only after several iterations, so longer rounds
are tried in turn. A round that fails stands for itself, and nothing is traced twice.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from types import CellType
from typing import Any, Protocol

import numpy as np

from npusim.frontends.pypto_pro.tracing.fingerprints import fingerprint
from npusim.frontends.pypto_pro.tracing.indices import Axis, Index

_PERIODS = (2, 4, 3, 6, 12)


@dataclass
class Span:
    """`pl.range`, whose start may be an index."""

    start: Any
    length: int
    step: int


class Tracer(Protocol):
    # By loop, the length of the round that last stood for others.
    periods: dict[Hashable, int]

    def open_loop(self, rounds: int) -> Axis: ...

    def close_loop(self) -> None: ...

    def lasting_state(self) -> object: ...


def iterate(tracer: Tracer, span: Span, cells: Sequence[CellType], loop: Hashable) -> Iterator[Any]:
    """The loop's values. `cells` hold the variables that an iteration may take from the last."""
    start, length, step = span.start, span.length, span.step
    periods = chain([tracer.periods[loop]] if loop in tracer.periods else [], _PERIODS)
    # The first iteration shows how the counters move, and often differs from the rest.
    done, period = 0, 1
    slopes: dict[int, int] = {}
    while period and length - done >= max(4, 2 * period):
        axis = tracer.open_loop((length - done) // period if done else 1)
        turn, counters = axis.index(), _counters(cells)
        before = _state(tracer, cells) if done else None
        for at, slope in slopes.items():
            cells[at].cell_contents = counters[at] + turn * (slope * period)
        is_whole = False
        try:
            for iteration in range(done, done + period):
                yield start + iteration * step + turn * (period * step)
            is_whole = True
        finally:
            # A `break` or a `return` comes here too.
            if len(axis) > 1 and not (is_whole and _state(tracer, cells) == before):
                axis.narrow(np.arange(1))
            for at, value in _counters(cells).items() if len(axis) > 1 else ():
                _keep_while(axis, value - counters[at] - (turn + 1) * (slopes.get(at, 0) * period))
            tracer.close_loop()
        count = len(axis) * period
        moves = {
            at: value - counters[at] for at, value in _counters(cells).items() if at in counters
        }
        slopes = {
            at: n // count for at, n in moves.items() if type(n) is int and n and not n % count
        }
        done += count
        if len(axis) > 1:
            tracer.periods[loop] = period
        else:
            period = next((n for n in periods if length - done >= 2 * n), 0)
    for iteration in range(done, length):
        yield start + iteration * step


def _contents(cells: Sequence[CellType]) -> dict[int, Any]:
    found = {}
    for at, cell in enumerate(cells):
        with suppress(ValueError):
            found[at] = cell.cell_contents
    return found


def _counters(cells: Sequence[CellType]) -> dict[int, Any]:
    return {at: value for at, value in _contents(cells).items() if type(value) in (int, Index)}


def _state(tracer: Tracer, cells: Sequence[CellType]) -> object:
    others = {at: int if type(x) in (int, Index) else x for at, x in _contents(cells).items()}
    return fingerprint([others, tracer.lasting_state()])


def _keep_while(axis: Axis, error: Any) -> None:
    """Give up the rounds after the first whose counter does not end as the next one assumed."""
    values, axes = error.now() if type(error) is Index else (np.array(error), ())
    wrong = (np.moveaxis(values, axes.index(axis), 0) if axis in axes else values[None]) != 0
    if wrong.any():
        axis.narrow(np.arange(wrong.reshape(len(wrong), -1).any(1).argmax() + 1))
