"""A stretch of a trace's time, cut into bins so that a plot's cost does not grow with it."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from npusim.analysis.calls import find_call
from npusim.analysis.plots.style import axes, say_empty, set_title, short
from npusim.base.dtypes import Array
from npusim.trace import Trace
from npusim.trace.records import Call, KernelRun
from npusim.trace.summaries import timed_kernels


@dataclass(frozen=True)
class Window:
    name: str
    calls: list[Call]
    # The starts of each run's launches.
    launches: dict[KernelRun, Array]
    start_us: float
    end_us: float

    @classmethod
    def of(cls, trace: Trace, call: int | str | None) -> "Window":
        """The whole trace, a call by its index, or the longest call of an op."""
        calls, name = trace.calls, short(trace.product.name)
        if call is not None:
            index = find_call(calls, call)
            calls, name = [calls[index]], f"{short(calls[index].op)} (call {index}) on {name}"
        starts_us: dict[KernelRun, list[float]] = {}
        for start_us, run in (timed for one in calls for timed in timed_kernels(one)):
            starts_us.setdefault(run, []).append(start_us)
        launches = {run: np.array(starts) for run, starts in starts_us.items()}
        first_us = min((one.start_us for one in calls), default=0.0)
        last_us = max((one.start_us + one.duration_us for one in calls), default=0.0)
        return cls(name, calls, launches, first_us, last_us)

    def time_axes(self, ax: Axes | None, height_in: float, subject: str, y_label: str) -> Axes:
        """Axes over this window, with their title. If nothing ran, they say so."""
        ax = axes(ax, height_in)
        ax.set(xlabel="time (µs)", ylabel=y_label)
        set_title(ax, f"{subject} of {self.name}")
        if not self.launches:
            return say_empty(ax)
        ax.set_xlim(self.start_us, self.end_us)
        ax.ticklabel_format(axis="x", style="plain", useOffset=False)
        ax.locator_params(axis="x", nbins=7)
        return ax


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


def skipped_spans(done: Array) -> tuple[Array, Array]:
    """The starts and ends of the iterations that one core skipped, from its instructions in order.

    The instructions just before a skip carry its weight, so a drop in weight marks one.
    """
    before = np.flatnonzero(done["weight"][:-1] > done["weight"][1:])
    starts_us = done["end_us"][before]
    return starts_us, np.maximum(starts_us, done["start_us"][before + 1])
