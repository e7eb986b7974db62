"""A stretch of a trace's time, cut into bins so that a plot's cost does not grow with it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from npusim.analysis.calls import find_call
from npusim.analysis.critical_path import totals_us
from npusim.analysis.plots import style
from npusim.analysis.plots.style import SMALL, short
from npusim.base.dtypes import Array
from npusim.base.units import format_time
from npusim.trace import Trace
from npusim.trace.records import Call, KernelRun
from npusim.trace.summaries import stretched_kernels

# With more calls than this, the instructions of each are too narrow to tell apart.
_FEW_CALLS = 8


def without_setup(trace: Trace) -> tuple[Trace, list[str]]:
    """What plots show of a trace, and the note that says so."""
    setup = trace.select(setup=True)
    notes = [f"Set-up ({format_time(setup.elapsed_us)}) is left out."] * bool(setup.queued)
    return trace.select(setup=False), notes


@dataclass(frozen=True)
class Window:
    name: str
    calls: list[Call]
    # The starts of each run's launches.
    launches: dict[KernelRun, Array]
    start_us: float
    end_us: float
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, trace: Trace, call: int | str | None) -> "Window":
        """All but the set-up, a call by its index, or the longest call of an op."""
        name = style.product_name(trace.product)
        if call is None:
            work, notes = without_setup(trace)
            calls = work.queued
            if calls and calls[-1].number - calls[0].number >= len(calls):
                notes.append("Calls that are not in this selection are blank too.")
        else:
            index, notes = find_call(trace, call), []
            calls = [trace.calls[index]]
            name = f"{short(calls[0].op)} (call {index}) on {name}"
        starts_us: dict[KernelRun, list[float]] = {}
        for start_us, run in (timed for one in calls for timed in stretched_kernels(one)):
            starts_us.setdefault(run, []).append(start_us)
        launches = {run: np.array(starts) for run, starts in starts_us.items()}
        first_us = min((one.start_us for one in calls), default=0.0)
        last_us = max((one.end_us for one in calls), default=0.0)
        return cls(name, calls, launches, first_us, last_us, tuple(notes))

    @property
    def is_long(self) -> bool:
        """Whether a picture of the cores would say little: too many calls, or none of theirs."""
        is_on_cores = any(run.tracks for run in self.launches)
        return (
            len(self.calls) > _FEW_CALLS
            or len({c.stream for c in self.calls}) > 1
            or not is_on_cores
        )

    def with_host(self) -> "Window":
        """From early enough to show the first call being queued, and waiting for other ranks."""
        starts_us = (call.start_us - call.peers_us - call.host_us for call in self.calls)
        return replace(self, start_us=min(starts_us, default=0.0))

    def kernel_times_us(self) -> dict[str, float]:
        """The longest first."""
        return totals_us((run.name, run.duration_us * len(at)) for run, at in self.launches.items())

    def time_axes(self, ax: Axes | None, height_in: float, subject: str, y_label: str) -> Axes:
        """Axes over this window, with their title. If nothing ran, they say so."""
        ax = style.axes(ax, height_in)
        ax.set_ylabel(y_label)
        style.set_time_axis(ax, self.end_us - self.start_us, self.start_us)
        style.set_title(ax, f"{subject} of {self.name}")
        if not self.launches:
            return style.say_empty(ax)
        ax.set_xlim(self.start_us, self.end_us)
        return ax

    def draw_boxes(
        self, ax: Axes, boxes: Iterable[tuple[str, float, float]], bottom: float, top: float
    ) -> None:
        """From a name, a start and an end each. Those with room for it are named."""
        pt_per_us = 0.8 * style.size_pt(ax)[0] / (self.end_us - self.start_us)
        sized = [(name, start_us, end_us - start_us) for name, start_us, end_us in boxes]
        lines = [0.8 * (width_us * pt_per_us >= 2) for *_, width_us in sized]
        look: dict[str, Any] = {"facecolor": "#E2E2E2", "edgecolor": "white", "linewidth": lines}
        ax.broken_barh([box[1:] for box in sized], (bottom, top - bottom), zorder=3, **look)
        font: dict[str, Any] = {"fontsize": SMALL, "clip_on": True, "parse_math": False}
        for name, start_us, width_us in sized:
            if (letters := int(width_us * pt_per_us / (0.58 * SMALL))) >= 3:
                text = short(name if len(name) <= letters else name.removeprefix("aclnn"), letters)
                middle = start_us + width_us / 2, (bottom + top) / 2
                ax.text(*middle, text, ha="center", va="center", **font)


class Bins:
    """Rows of equal bins over a window. Each holds the mean of the rates added over it."""

    _SPANS_AT_ONCE = 1 << 18

    def __init__(self, window: Window, rows: int, count: int) -> None:
        self.edges_us = np.linspace(window.start_us, window.end_us, count + 1)
        self.width_us = (window.end_us - window.start_us) / count
        self._count = count
        self._steps = np.zeros((rows, count + 2))

    def add(
        self, origins_us: Array, row: Array, start_us: Array, end_us: Array, rate: Array
    ) -> None:
        """Add the same spans from each origin."""
        if not len(row):
            return
        first_us, last_us = start_us.min(), end_us.max()
        if 0 < last_us - first_us < self.width_us:
            # All fall within a bin's width, so one span for each row shows as much.
            rate = np.bincount(row, rate * (end_us - start_us)) / (last_us - first_us)
            row = np.arange(len(rate))
            start_us, end_us = np.full(len(row), first_us), np.full(len(row), last_us)
        steps, batch = self._steps.reshape(-1), max(1, self._SPANS_AT_ONCE // len(row))
        for first in range(0, len(origins_us), batch):
            offsets_us = origins_us[first : first + batch, None] - self.edges_us[0]
            for times_us, change in ((start_us, rate), (end_us, -rate)):
                place = np.clip((offsets_us + times_us) / self.width_us, 0, self._count)
                whole = place.astype(np.intp)
                index, late = (row * (self._count + 2) + whole).ravel(), (place - whole) * change
                np.add.at(steps, index, (change - late).ravel())
                np.add.at(steps, index + 1, late.ravel())

    def add_span(
        self, origins_us: Array, row: int, start_us: float, end_us: float, rate: float = 1.0
    ) -> None:
        self.add(origins_us, *(np.array([value]) for value in (row, start_us, end_us, rate)))

    def means(self) -> Array:
        means: Array = np.maximum(self._steps.cumsum(axis=1)[:, : self._count], 0)
        return means
